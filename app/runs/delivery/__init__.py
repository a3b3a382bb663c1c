"""Sends the writes that wait in the outbox to GitHub, and brings their runs up to date."""
