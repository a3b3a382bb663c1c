"""The check step: it runs the project's commands before and after a change, and returns the evidence."""
