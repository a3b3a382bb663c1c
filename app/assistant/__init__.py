"""Create with Agent: a conversation in which an agent proposes automations."""
