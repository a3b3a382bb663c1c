"""Follows what is written in a checkout, and decides what of it is the run's change."""
