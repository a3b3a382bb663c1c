"""A run's change, and what the user can do with it."""
