"""The dashboard's views, each with its actions."""
