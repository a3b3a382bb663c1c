"""A run's states, what starts it and what it reports."""
