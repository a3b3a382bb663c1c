"""The dashboard's views. They only read."""
