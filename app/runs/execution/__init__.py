"""What the steps of a turn share: its state, its agent, its commands and its permissions."""
