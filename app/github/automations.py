"""GitHub's Automations API: cloud automations, and the triggers and tools that they can have."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field

from app.core.github.cloud import CLOUD_PROMPT_CHARACTERS, Owner
from app.core.problems import Conflict, Invalid, NotFound
from app.core.runs.events import OutsideText
from app.github.client import GitHub
from app.github.replies import Reply
from app.github.tasks import HISTORY_LENGTH, Task
from app.github.trigger_map import TriggerMap, was_saved


class Draft(BaseModel, frozen=True, extra="forbid"):
    """All that Dawnrun sets on a cloud automation. An empty model or effort means GitHub's default."""

    name: str
    prompt: str
    enabled: bool
    owner: Owner = "personal"
    include_non_writers: bool = False
    triggers: TriggerMap = {}
    tools: tuple[str, ...] = ()
    model: str = ""
    reasoning_effort: str = ""


class Summary(Reply):
    """An automation as GitHub lists it, without its prompt and tools."""

    id: str
    name: OutsideText
    enabled: bool = True
    type: str = Field("personal", validation_alias=AliasChoices("type", "owner_type"))
    require_actor_write_permission: bool = False
    triggers: TriggerMap = Field(default_factory=dict)
    updated_at: AwareDatetime | None = None

    @property
    def owner(self) -> Owner:
        return "shared" if self.type in ("shared", "repository") else "personal"

    @property
    def include_non_writers(self) -> bool:
        return not self.require_actor_write_permission


class CloudAutomation(Summary):
    prompt: OutsideText
    tools: tuple[str, ...] = ()
    model: str = ""
    reasoning_effort: str = ""

    def as_draft(self, **changes: Any) -> Draft:
        return Draft(**{name: getattr(self, name) for name in Draft.model_fields} | changes)


class _Repository(Reply):
    owner: str
    name: str


class _OwnAutomation(Summary):
    repository: _Repository | None = None


class _Started(Reply):
    task_id: str


def repositories_in_use(github: GitHub) -> set[str]:
    """Returns the repositories in which the user has automations of their own, for Refresh."""
    return {f"{each.repository.owner}/{each.repository.name}" for each in _own(github) if each.repository}


def list_in(github: GitHub, repository: str) -> list[Summary]:
    """Returns the repository's automations: the user's own and the shared ones."""
    return list(github.each(Summary, _path(repository), under="automations"))


def get(github: GitHub, repository: str, automation_id: str) -> CloudAutomation:
    return github.get(CloudAutomation, _path(repository, automation_id))


def create(github: GitHub, repository: str, draft: Draft) -> CloudAutomation:
    fields = {name: value for name, value in _fields(draft).items() if value != ""} | {"type": draft.owner}
    before = {each.id for each in list_in(github, repository)}

    def created() -> CloudAutomation | None:
        new = (get(github, repository, it.id) for it in list_in(github, repository) if it.id not in before)
        return next((it for it in new if (it.name, it.prompt) == (draft.name, draft.prompt)), None)

    return github.write(CloudAutomation, "POST", _path(repository), fields, find_result=created)


def edit(github: GitHub, repository: str, saved: CloudAutomation, draft: Draft) -> CloudAutomation:
    """Sends the fields in which `draft` differs from `saved`, which should be fresh from `get`.

    `CloudAutomation.as_draft` makes such a draft.
    """
    if draft.owner != saved.owner:
        raise Invalid("GitHub fixes the owner at creation. Make a new automation.", field="cloud.owner")
    old = _fields(saved.as_draft())
    always = ("enabled", "require_actor_write_permission")
    changes = {name: value for name, value in _fields(draft).items() if name in always or value != old[name]}

    def edited() -> CloudAutomation | None:
        now = get(github, repository, saved.id)
        fields = _fields(now.as_draft())
        same = (was_saved(v, now.triggers) if k == "triggers" else v == fields[k] for k, v in changes.items())
        return now if all(same) else None

    path = _path(repository, saved.id)
    reply = github.write(CloudAutomation, "PATCH", path, changes, find_result=edited)
    # GitHub doesn't document whether a new map replaces the old one or is merged into it.
    if "triggers" in changes and not was_saved(draft.triggers, reply.triggers):
        raise Conflict(
            "GitHub saved the edit, but its triggers differ from those sent. Correct them on GitHub, "
            "or delete the automation and make it again."
        )
    return reply


def delete(github: GitHub, repository: str, automation_id: str) -> None:
    """Deletes the automation. It is no error if it is gone already, or its repository is."""

    def gone() -> dict[str, Any] | None:
        return None if any(each.id == automation_id for each in list_in(github, repository)) else {}

    with suppress(NotFound):
        path = _path(repository, automation_id)
        github.write(dict[str, Any], "DELETE", path, None, find_result=gone)
        return
    # GitHub also answers 404 to a token that has lost access. The user's own list then still has it.
    try:
        is_gone = gone() is not None
    except NotFound:
        is_gone = all(each.id != automation_id for each in _own(github))
    if not is_gone:
        raise Conflict("GitHub won't let this token delete the automation. Delete it on GitHub.")


def run_now(github: GitHub, repository: str, automation_id: str) -> str:
    """Starts the automation, and returns the task's id for `tasks.find_task`."""
    before = {task.id for task in history(github, repository, automation_id)}

    def started() -> _Started | None:
        new = (task for task in history(github, repository, automation_id) if task.id not in before)
        return next((_Started(task_id=task.id) for task in new), None)

    path = f"{_path(repository, automation_id)}/tasks"
    return github.write(_Started, "POST", path, {"event": "manual"}, find_result=started).task_id


def history(github: GitHub, repository: str, automation_id: str) -> list[Task]:
    """Returns the latest runs, newest first."""
    path = f"{_path(repository, automation_id)}/tasks"
    return github.newest(Task, path, HISTORY_LENGTH, under="tasks")


def _own(github: GitHub) -> Iterator[_OwnAutomation]:
    return github.each(_OwnAutomation, "/agents/automations")


def _path(repository: str, automation_id: str | None = None) -> str:
    path = f"/agents/repos/{repository}/automations"
    return path if automation_id is None else f"{path}/{quote(automation_id, safe='')}"


def _fields(draft: Draft) -> dict[str, Any]:
    if len(draft.prompt) > CLOUD_PROMPT_CHARACTERS:
        raise Invalid(
            f"A cloud prompt holds at most {CLOUD_PROMPT_CHARACTERS:,} characters, and this one has "
            f"{len(draft.prompt):,}. Shorten it, or run the automation locally.",
            field="prompt",
        )
    fields = draft.model_dump(mode="json", exclude={"owner", "include_non_writers"})
    return fields | {"require_actor_write_permission": not draft.include_non_writers}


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
    return github.get(list[AvailableTrigger], path)


def available_tools(github: GitHub, repository: str) -> list[ToolGroup]:
    path = f"/agents/repos/{repository}/automations/available-tools"
    return github.get(_Tools, path).tool_groups
