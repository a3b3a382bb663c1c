"""The only way out of the sandbox: a filtering proxy, and forwarded ports."""
