"""Works out from a shell command's text what it would do.

A command is "look-only" if it is known to do nothing but read.
"""
