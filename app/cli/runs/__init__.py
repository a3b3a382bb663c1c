"""The commands that start, follow and review runs."""
