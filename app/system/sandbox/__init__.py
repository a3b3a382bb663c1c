"""Confines a run's processes with the operating system's sandbox."""
