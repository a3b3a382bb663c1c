"""The updater: an agent with no model, which keeps the dependency updates that pass the check."""
