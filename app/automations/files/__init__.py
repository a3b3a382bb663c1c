"""Applies a folder of `NAME.dawnrun.md` files, and exports automations as such files."""
