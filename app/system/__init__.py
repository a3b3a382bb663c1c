"""Access to this machine: settings, the clock, folders, processes and the sandbox."""
