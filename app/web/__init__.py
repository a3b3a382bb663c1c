"""The dashboard's pages and actions. Its routes call use cases and hold no rules."""
