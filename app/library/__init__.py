"""Templates and plugins, as files on disk."""
