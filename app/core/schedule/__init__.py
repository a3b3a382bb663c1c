"""Cron, slots and the pacing of background work."""
