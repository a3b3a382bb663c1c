"""Cron expressions, and the delays of background work."""
