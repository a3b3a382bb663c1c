from enum import StrEnum


class Actor(StrEnum):
    """Who asks for a change. What an agent wrote waits until a person has seen it in the dashboard."""

    DASHBOARD = "dashboard"
    PROGRAM = "program"
    AGENT = "agent"
