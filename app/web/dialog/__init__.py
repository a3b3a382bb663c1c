"""The dialog that creates and edits automations."""
