"""Holds alerts and writes to GitHub until they are delivered."""
