"""Other machines that execute runs."""
