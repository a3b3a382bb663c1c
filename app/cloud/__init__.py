"""Automations and runs that GitHub executes. The database holds a copy of their state for pages to read.

Its modules load GitHub's client, which is slow, so import them where they are used.
"""
