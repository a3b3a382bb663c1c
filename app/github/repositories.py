"""Reads who may write to a repository, and what it allows a cloud automation."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, NamedTuple
from urllib.parse import quote

from app.core.github.trigger import CLOUD_EVENTS
from app.core.problems import Invalid, NotFound, Problem
from app.core.runs.events import OutsideText
from app.github.automations import own_automations
from app.github.client import GitHub
from app.github.errors import SIGN_IN, Refused
from app.github.replies import Reply, nested, only

log = logging.getLogger(__name__)


class RepositoryInfo(Reply):
    full_name: str
    default_branch: str = ""
    # Internal repositories count as private.
    private: bool
    archived: bool = False
    may_push: bool = nested("permissions", "push", default=False)

    @property
    def why_ineligible(self) -> str | None:
        """Returns why it can't hold cloud automations, as far as its listing shows."""
        if not self.private:
            return "It is public, and the cloud needs a private or internal repository. Run locally instead."
        if self.archived:
            return "It is archived. Unarchive it on GitHub."
        if not self.may_push:
            return "You don't have write access to it. Ask one of its administrators."
        return None


class CloudSettings(Reply):
    """A repository's settings for automations. GitHub may show them to administrators only."""

    is_automations_enabled: bool = True
    require_write_access_for_automation_triggers: bool = False


class _Trigger(Reply):
    id: str
    fields: tuple[Annotated[str, only("id")], ...] = ()


class Tool(Reply):
    id: str
    title: OutsideText = ""
    description: OutsideText = ""
    # "read", "write" or unstated.
    scope: str | None = None


class ToolGroup(Reply):
    title: OutsideText = ""
    tools: tuple[Tool, ...] = ()


class Catalog(NamedTuple):
    """What the dialog offers for a cloud automation in one repository."""

    # The events that both GitHub and Dawnrun know, each with its filters.
    events: dict[str, list[str]]
    tool_groups: list[ToolGroup]
    writers_only: bool

    def lacks(self, tool_id: str) -> bool:
        return all(tool.id != tool_id for group in self.tool_groups for tool in group.tools)


def list_repositories(github: GitHub) -> list[RepositoryInfo]:
    """Returns the user's repositories, eligible or not, the most recently pushed first."""
    return list(github.each(RepositoryInfo, "/user/repos", {"sort": "pushed"}))


def get_repository(github: GitHub, repository: str) -> RepositoryInfo:
    return github.get(RepositoryInfo, f"/repos/{repository}")


def require_eligible(github: GitHub, repository: str) -> CloudSettings:
    """Raises unless the repository can hold cloud automations, and returns its settings for them."""
    why, settings = get_repository(github, repository).why_ineligible, CloudSettings()
    with suppress(Problem):
        settings = github.get(CloudSettings, f"/repos/{repository}/copilot/cloud-agent/configuration")
    if not (why or settings.is_automations_enabled):
        why = "Its settings turn automations off. Ask one of its administrators to allow them."
    if why:
        raise Invalid(f"{repository} cannot hold cloud automations. {why}", field="cloud.repository")
    return settings


def catalog_of(github: GitHub, repository: str) -> Catalog:
    settings, path = require_eligible(github, repository), f"/agents/repos/{repository}/automations"
    events = {
        trigger.id: [name for name in trigger.fields if name in CLOUD_EVENTS[trigger.id]]
        for trigger in github.get(list[_Trigger], f"{path}/available-triggers")
        if trigger.id in CLOUD_EVENTS
    }
    tool_groups = github.get(list[ToolGroup], f"{path}/available-tools", under="tool_groups")
    return Catalog(events, tool_groups, settings.require_write_access_for_automation_triggers)


def can_write(github: GitHub, repository: str, login: str) -> bool:
    """Returns whether the user has write access, and False if GitHub refuses to say.

    An outage or a missing token raises, so that the caller can ask again.
    """
    path = f"/repos/{repository}/collaborators/{quote(login, safe='')}/permission"
    try:
        return bool(login) and github.get(str, path, under="permission") in ("admin", "write")
    except (Refused, NotFound) as refusal:
        log.warning("Can't tell whether %s may write to %s, so no run starts. %s", login, repository, refusal)
        return False


def why_writers_are_unknown(github: GitHub, repository: str) -> str | None:
    """Returns a warning if write access can't be looked up, which GitHub allows only to those who have it."""
    if github.signed_in and get_repository(github, repository).may_push:
        return None
    fix = "Ask for write access" if github.signed_in else SIGN_IN.removesuffix(".")
    return (
        f"No event will start a run: without write access to {repository}, Dawnrun can't look up who has it. "
        f"{fix}, or include activity from users without write access."
    )


def check_connection(github: GitHub) -> Iterator[tuple[bool, str]]:
    """Tries the token and then cloud automations, and yields whether each works, with a sentence."""
    if not github.signed_in:
        yield False, f"There is no token, so only public repositories can be read. {SIGN_IN}"
        return
    try:
        yield True, f"Signed in to {github.web_url} as {github.get(str, '/user', under='login')}."
        own_automations(github)
        yield True, "Cloud automations can be listed."
    except Problem as problem:
        yield False, str(problem)
