"""Fetches the repositories, events and tools that the dialog offers for a cloud automation."""

from dataclasses import dataclass

from app.context import Context
from app.core.github.trigger import CLOUD_EVENTS
from app.github import automations, repositories
from app.github.client import connect_signed_in


@dataclass(frozen=True)
class Catalog:
    # The events that both GitHub and Dawnrun know, each with its filters.
    events: dict[str, list[str]]
    tool_groups: list[automations.ToolGroup]
    writers_only: bool

    def lacks(self, tool_id: str) -> bool:
        return all(tool.id != tool_id for group in self.tool_groups for tool in group.tools)


def my_repositories(ctx: Context) -> list[repositories.RepositoryInfo]:
    with connect_signed_in(ctx.settings) as github:
        return repositories.list_repositories(github)


def catalog_of(ctx: Context, repository: str) -> Catalog:
    with connect_signed_in(ctx.settings) as github:
        repositories.require_eligible(github, repository)
        events = {
            trigger.id: [field.id for field in trigger.fields if field.id in CLOUD_EVENTS[trigger.id]]
            for trigger in automations.available_triggers(github, repository)
            if trigger.id in CLOUD_EVENTS
        }
        writers_only = repositories.cloud_settings(github, repository).writers_only
        return Catalog(events, automations.available_tools(github, repository), bool(writers_only))
