"""Decides whether an agent may take an action."""
