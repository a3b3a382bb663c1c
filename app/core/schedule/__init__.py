"""Cron expressions, and the pacing of background work."""
