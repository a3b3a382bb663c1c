"""The triggers and tools that a repository offers its cloud automations."""

from typing import Any

from pydantic import Field

from app.core.runs.events import OutsideText
from app.github.automations import ADVICE
from app.github.client import GitHub
from app.github.replies import Reply


class _Entry(Reply):
    id: str
    title: OutsideText = ""
    description: OutsideText = ""


class TriggerField(Reply):
    id: str
    label: OutsideText = ""
    required: bool = False
    json_schema: dict[str, Any] = Field({}, alias="schema")


class AvailableTrigger(_Entry):
    supports_run_now: bool = True
    fields: tuple[TriggerField, ...] = ()


class Tool(_Entry):
    # "read", "write" or unstated.
    scope: str | None = None


class ToolGroup(_Entry):
    tools: tuple[Tool, ...] = ()


class _Tools(Reply):
    tool_groups: list[ToolGroup]


def available_triggers(github: GitHub, repository: str) -> list[AvailableTrigger]:
    path = f"/agents/repos/{repository}/automations/available-triggers"
    return github.get(list[AvailableTrigger], path, advice=ADVICE)


def available_tools(github: GitHub, repository: str) -> list[ToolGroup]:
    path = f"/agents/repos/{repository}/automations/available-tools"
    return github.get(_Tools, path, advice=ADVICE).tool_groups
