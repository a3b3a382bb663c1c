"""What Dawnrun sends out: alerts and writes to GitHub."""
