"""The JSON API, in which every action is declared once. Its routes call use cases and hold no rules."""
