"""The assistant, shown as Create with Agent: an agent that proposes automations in a conversation.

Its routes are under /chat. It has nothing to do with the target Chat, which means no workspace.
"""
