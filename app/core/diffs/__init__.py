"""Reads a git patch for review: its files and their lines."""
