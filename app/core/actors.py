"""Who asks for a change to an automation."""

from enum import StrEnum


class Actor(StrEnum):
    """The source of a request. What an agent saves stays disabled until it is reviewed in the dashboard."""

    DASHBOARD = "dashboard"
    PROGRAM = "program"
    AGENT = "agent"
