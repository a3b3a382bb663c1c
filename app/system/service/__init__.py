"""Keeps Dawnrun running as a service of the user's."""
