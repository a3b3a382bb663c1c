"""Recovery, retention, backups and doctor."""
