"""Merges a run's change with other work: the user's files, a newer base, or a lasting branch."""
