"""What the steps of a run share while it executes: its state, its agent, its commands and its permissions."""
