"""A scripted model on loopback: its server, its steps and the APIs that it speaks."""
