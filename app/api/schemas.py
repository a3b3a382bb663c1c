"""The JSON API's requests and responses. Fields may be added; none is ever renamed or removed."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from app.automations import forecast, trials
from app.context import Context
from app.core.actors import Actor
from app.core.applicability import describe
from app.core.definition import Definition
from app.core.fields import StorableText, StrictModel, WholeNumber
from app.core.github.event import RepositoryEvent
from app.core.permissions.actions import Action, Permission
from app.core.permissions.grants import Grant
from app.core.runs.statuses import Cause, CheckResult, Reason, Status, TurnCause, WaitingFor
from app.core.runs.warnings import RunWarning
from app.core.triggers import Trigger
from app.maintenance.stray_worktrees import StrayWorktree, WorktreeUsage
from app.runs.approvals import Choice
from app.store.github import GitHubState
from app.store.tables import Answer, Approval, Automation
from app.store.tables.columns import MAX_ID

Item = TypeVar("Item")


async def _context(request: Request) -> Context:
    ctx: Context = request.app.state.ctx
    return ctx


async def _actor(
    by: Annotated[
        Literal["agent"] | None, Query(description="What an agent writes is disabled until reviewed.")
    ] = None,
) -> Actor:
    return Actor.AGENT if by else Actor.PROGRAM


Ctx = Annotated[Context, Depends(_context)]
ActorQuery = Annotated[Actor, Depends(_actor)]


class Listing(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None


@dataclass(frozen=True)
class _Paging:
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="The `next` of the page before.")] = None

    def listing(self, everything: list[Item]) -> Listing[Item]:
        """Returns one page of a short list that is already in memory."""
        start = self.cursor or 0
        end = start + self.limit
        return Listing(items=everything[start:end], next=end if end < len(everything) else None)


Paging = Annotated[_Paging, Depends()]
IdQuery = Annotated[int | None, Query(ge=0, le=MAX_ID)]


class FromRow(BaseModel):
    model_config = ConfigDict(from_attributes=True, validate_by_name=True)


class Mistake(BaseModel):
    message: str = Field(description="The cause and the fix.")
    field: str | None = None


class GitHubStanding(BaseModel):
    url: str | None = Field(description="A cloud automation's repository.")
    other_triggers: list[str] = Field(description="Its triggers that only GitHub can edit.")
    problem: str | None = Field(description="Why polling or Refresh does not work, and the fix.")
    waiting_events: int

    @classmethod
    def of(cls, standing: GitHubState) -> Self:
        url, others = (standing.link.url, standing.link.other_triggers) if standing.link else (None, [])
        return cls(
            url=url, other_triggers=others, problem=standing.problem, waiting_events=standing.waiting_events
        )


class AutomationOut(Definition):
    model_config = ConfigDict(extra="ignore")

    id: int
    revision: int
    next_run_at: datetime | None
    last_success_at: datetime | None
    needs_review: bool
    group_id: str | None = Field(description="Shared by the members of a group.")
    file: str | None = Field(description="The file that manages it.")
    paused_because: str | None
    created_at: datetime
    updated_at: datetime
    github: GitHubStanding

    @classmethod
    def of(cls, automation: Automation, standing: GitHubState) -> Self:
        state = automation.model_dump() | {"next_run_at": forecast.next_run_at(automation)}
        return cls.model_validate(
            state | dict(automation.definition) | {"github": GitHubStanding.of(standing)}
        )


class _Revised(StrictModel):
    revision: WholeNumber | None = Field(
        None, description="If given, the edit is refused when the automation is newer."
    )


def optional_fields(names: Iterable[str]) -> dict[str, Any]:
    """Returns these fields of a definition as optional ones, for `create_model`."""
    return {
        # A factory, so that the description shows no default: a field that is left out is left alone.
        name: (
            Definition.model_fields[name].rebuild_annotation(),
            Field(default_factory=lambda: None, description=describe(name)),
        )
        for name in names
    }


def given_fields(body: BaseModel) -> dict[str, Any]:
    """Returns only the fields that the request included."""
    return {name: getattr(body, name) for name in body.model_fields_set}


AutomationPatch = create_model(
    "AutomationPatch", __base__=_Revised, **optional_fields(Definition.model_fields)
)
# Clients that are generated from the description know it by this name.
NewAutomation = create_model(
    "Definition",
    __base__=Definition,
    template=(StorableText | None, Field(None, description="Start from this template, as the dialog would.")),
    prompt=(
        Definition.model_fields["prompt"].rebuild_annotation(),
        Field(default_factory=lambda: None, description="Required, unless a template gives it."),
    ),
)
Trial = create_model("Trial", __base__=StrictModel, **optional_fields(trials.FIELDS))


class Notes(StrictModel):
    notes: StorableText


class RunRequest(BaseModel):
    # Not strict, since this route once ignored any body.
    input: StorableText | None = Field(None, description="Data for this one run.")


class FollowUp(StrictModel):
    prompt: StorableText


class RefusalOut(FromRow):
    subject: str
    why: str
    grant: Grant | None = Field(description="What would allow it in later runs, if an allow-list can.")


class AllowLists(FromRow):
    permission: Permission
    allowed_commands: list[str]
    allowed_tools: list[str]
    allowed_paths: list[str]
    allowed_hosts: list[str]


class ToAllow(StrictModel):
    subjects: list[StorableText] | None = Field(
        None, min_length=1, description="Of the run's `refusals` or `setup_hosts`. By default, every refusal."
    )


class RunOut(FromRow):
    id: int
    automation_id: int | None
    cause: Cause
    status: Status
    reason: Reason | None
    message: str | None
    created_at: datetime
    due_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    missed_count: int | None
    missed_until: datetime | None
    output: str | None
    checked: bool
    unread_since: datetime | None
    tokens: int | None
    usd: float | None
    host: str
    sandbox: str | None = Field(description="What it ran in. Runs from before 0.3.0 may say `writes`.")
    base_commit: str | None
    follow_up: Status | None
    check_before: CheckResult | None
    warnings: Annotated[list[RunWarning], BeforeValidator(lambda stored: stored or [])]
    waiting_for: WaitingFor | None = Field(validation_alias="waits_for")
    refusals: list[RefusalOut] = Field(validation_alias="all_refusals")
    setup_hosts: Annotated[list[str], BeforeValidator(lambda stored: stored or [])]


class TurnOut(FromRow):
    id: int
    cause: TurnCause
    status: Status
    reason: Reason | None
    message: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    tokens: int | None
    usd: float | None


class Kept(BaseModel):
    branch: str


class Worktrees(BaseModel):
    usage: WorktreeUsage
    unknown: list[StrayWorktree] = Field(description="Those that no run owns, as after a restore.")


class WorktreePath(StrictModel):
    path: StorableText


class CloudTaskOut(FromRow):
    repository: str
    task_id: str | None
    issue_number: int | None
    url: str
    branch: str | None
    pull_number: int | None
    pull_url: str | None


class GitHubWork(BaseModel):
    event: RepositoryEvent | None
    task: CloudTaskOut | None


class PullRequestOut(BaseModel):
    url: str


class Refreshed(BaseModel):
    found: int


class EventOut(FromRow):
    position: int = Field(description="Pass it as `cursor` to get what came later.")
    block: int = Field(description="Text with the same block is one message; later data replaces earlier.")
    at: datetime
    kind: str
    text: str
    data: dict[str, Any] | None


class ApprovalOut(FromRow):
    id: int
    run_id: int
    answer: Answer
    subject: str
    action: Action
    asked_at: datetime
    expires_at: datetime

    @classmethod
    def of(cls, approval: Approval) -> Self:
        return cls.model_validate(dict(approval) | {"subject": approval.action.subject})


class Decision(StrictModel):
    decision: Choice


class TemplateOut(BaseModel):
    id: str
    name: str
    description: str | None
    prompt: str
    trigger: Trigger
    plugin: str | None
    settings: dict[str, Any] = Field(description="Fields that it sets. Only a built-in template has any.")


class PluginOut(BaseModel):
    location: str = Field(description="What an automation's `plugins` lists.")
    name: str
    enabled: bool
