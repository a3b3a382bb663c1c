"""Use cases that save, share and start automations."""
