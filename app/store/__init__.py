"""The database: its tables, queries and transactions, on SQLite or PostgreSQL."""
