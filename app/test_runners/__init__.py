"""Collects each test's result from a check command, with no change to the project."""
