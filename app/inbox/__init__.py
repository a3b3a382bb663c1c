"""What needs the user: the Inbox, what can be done there, and the morning brief."""
