"""What this machine has: agents, folders and git remotes."""
