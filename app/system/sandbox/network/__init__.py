"""The only way out of a strict sandbox: a filtering proxy, and forwarded ports."""
