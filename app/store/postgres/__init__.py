"""PostgreSQL, which several hosts share. All but `copying` need the `hosts` extra."""
