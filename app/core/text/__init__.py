"""Cleans, shortens, searches and masks text."""
