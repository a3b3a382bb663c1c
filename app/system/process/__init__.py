"""Starts processes so that all their descendants can be ended."""
