"""GitHub's Automations API. What is sent is a mapping with the field names of `CloudAutomation`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AliasChoices, BeforeValidator, Field

from app.core.github.cloud import Owner
from app.core.problems import Conflict, Invalid, NotFound
from app.core.runs.events import OutsideText
from app.github.client import GitHub
from app.github.replies import Reply, nested
from app.github.tasks import HISTORY_LENGTH, Task
from app.github.trigger_map import TriggerMap, was_saved

PROMPT_CHARACTERS = 10_000
# GitHub's defaults for these would enable an automation, and for everyone's activity.
_ALWAYS_SENT = {"enabled": False, "require_actor_write_permission": True}


def _owner(written: object) -> Owner:
    return "shared" if written in ("shared", "repository") else "personal"


class CloudAutomation(Reply):
    id: str
    name: OutsideText
    prompt: OutsideText
    enabled: bool = True
    type: Annotated[Owner, BeforeValidator(_owner)] = Field(
        "personal", validation_alias=AliasChoices("type", "owner_type")
    )
    require_actor_write_permission: bool = False
    triggers: TriggerMap = Field(default_factory=dict)
    tools: tuple[str, ...] = ()
    # Empty for GitHub's default.
    model: str = ""


class _Listed(Reply):
    id: str
    # Of its repository, in the list of the user's own.
    owner: OutsideText = nested("repository", "owner")
    repository: OutsideText = nested("repository", "name")


def own_automations(github: GitHub) -> dict[str, str]:
    """Returns the repository of each of the user's own automations, by the automation's id."""
    listed = github.each(_Listed, "/agents/automations")
    return {each.id: f"{each.owner}/{each.repository}" for each in listed if each.repository}


def ids_in(github: GitHub, repository: str) -> list[str]:
    """Returns the ids of the repository's automations: the user's own and the shared ones."""
    return [each.id for each in github.each(_Listed, _path(repository), under="automations")]


def get(github: GitHub, repository: str, automation_id: str) -> CloudAutomation:
    return github.get(CloudAutomation, _path(repository, automation_id))


def create(github: GitHub, repository: str, fields: Mapping[str, Any]) -> CloudAutomation:
    _require_short(fields["prompt"])
    body = _ALWAYS_SENT | {name: value for name, value in fields.items() if value != ""}
    before = ids_in(github, repository)

    def created() -> CloudAutomation | None:
        new = (get(github, repository, each) for each in ids_in(github, repository) if each not in before)
        return next((it for it in new if (it.name, it.prompt) == (body["name"], body["prompt"])), None)

    return github.write(CloudAutomation, "POST", _path(repository), body, find_result=created)


def edit(
    github: GitHub, repository: str, saved: CloudAutomation, fields: Mapping[str, Any]
) -> CloudAutomation:
    """Sends those of the fields that differ from `saved`, which should be fresh from `get`."""
    old = saved.model_dump(mode="json")
    changes = {name: value for name, value in (old | dict(fields)).items() if value != old[name]}
    if "type" in changes:
        raise Invalid("GitHub fixes the owner at creation. Make a new automation.", field="cloud.owner")
    _require_short(changes.get("prompt", ""))
    body = {name: old[name] for name in _ALWAYS_SENT} | changes

    def has_triggers(automation: CloudAutomation) -> bool:
        return "triggers" not in body or was_saved(body["triggers"], automation.triggers)

    def edited() -> CloudAutomation | None:
        now = get(github, repository, saved.id)
        present = now.model_dump(mode="json")
        has_the_rest = all(present[name] == body[name] for name in body if name != "triggers")
        return now if has_the_rest and has_triggers(now) else None

    reply = github.write(CloudAutomation, "PATCH", _path(repository, saved.id), body, find_result=edited)
    # GitHub doesn't document whether a new map replaces the old one or is merged into it.
    if not has_triggers(reply):
        raise Conflict(
            "GitHub saved the edit, but its triggers differ from those sent. Correct them on GitHub, "
            "or delete the automation and make it again."
        )
    return reply


def delete(github: GitHub, repository: str, automation_id: str) -> None:
    """Deletes the automation. It is no error if it is gone already, or its repository is."""

    def gone() -> dict[str, Any] | None:
        try:
            return None if automation_id in ids_in(github, repository) else {}
        except NotFound:
            # GitHub also answers 404 to a token that has lost access. The user's own list then still has it.
            return None if automation_id in own_automations(github) else {}

    with suppress(NotFound):
        github.write(dict[str, Any], "DELETE", _path(repository, automation_id), None, find_result=gone)
        return
    if gone() is None:
        raise Conflict("GitHub won't let this token delete the automation. Delete it on GitHub.")


def run_now(github: GitHub, repository: str, automation_id: str) -> str:
    """Starts the automation, and returns the task's id for `tasks.find_task`."""
    before = {task.id for task in history(github, repository, automation_id)}

    def started() -> str | None:
        return next((it.id for it in history(github, repository, automation_id) if it.id not in before), None)

    path = f"{_path(repository, automation_id)}/tasks"
    return github.write(str, "POST", path, {"event": "manual"}, find_result=started, under="task_id")


def history(github: GitHub, repository: str, automation_id: str) -> list[Task]:
    """Returns the latest runs, newest first."""
    return github.newest(Task, f"{_path(repository, automation_id)}/tasks", HISTORY_LENGTH, under="tasks")


def _path(repository: str, automation_id: str | None = None) -> str:
    path = f"/agents/repos/{repository}/automations"
    return path if automation_id is None else f"{path}/{quote(automation_id, safe='')}"


def _require_short(prompt: str) -> None:
    if len(prompt) > PROMPT_CHARACTERS:
        raise Invalid(
            f"A cloud prompt holds at most {PROMPT_CHARACTERS:,} characters, and this one has "
            f"{len(prompt):,}. Shorten it, or run the automation locally.",
            field="prompt",
        )
