"""Queries behind the Inbox: findings, unread runs, and what has happened since a time."""
