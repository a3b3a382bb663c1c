"""The commands that show, save, import and export automations."""
