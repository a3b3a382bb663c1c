"""GitHub's events, triggers and cloud automations, as plain values."""
