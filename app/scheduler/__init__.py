"""The server's background work: starting due runs, polling, alerts and clean-up."""
