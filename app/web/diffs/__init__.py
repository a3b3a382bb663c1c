"""Renders a file's diff as the rows of a table."""
