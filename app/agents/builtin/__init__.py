"""The built-in agent. It runs in a process of its own and speaks ACP, like any other."""
