"""The JSON API. Its routes call use cases and hold no rules."""
