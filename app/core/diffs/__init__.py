"""Reads a git patch for review: its files, their lines, and the user's comments on them."""
