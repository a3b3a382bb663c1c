"""Turns the clock and outside events into runs."""
