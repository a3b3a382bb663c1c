"""The requests and responses that several of the API's subjects share."""

from collections import ChainMap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from app.automations import forecast, trials
from app.automations.validation import missing_secret
from app.context import Context
from app.core.applicability import describe
from app.core.definition import Definition, Line
from app.core.fields import OptionalWholeNumber, StorableText, StrictModel
from app.core.groups import MOST_MEMBERS
from app.core.permissions.grants import Grant
from app.core.runs.statuses import Cause, CheckResult, Reason, Status, WaitingFor
from app.core.runs.warnings import RunWarning
from app.store import github, groups, preferences
from app.store.github import GitHubState
from app.store.tables import Automation

Workspaces = Annotated[list[Line], Field(min_length=1, max_length=MOST_MEMBERS)]


class Reply(BaseModel):
    # Its validator is built when it is first used, since building them all would slow the start.
    model_config = ConfigDict(from_attributes=True, validate_by_name=True, defer_build=True)


class Mistake(Reply):
    message: str = Field(description="The cause and the fix.")
    field: str | None = None
    page: str | None = Field(None, description="The dashboard's page on which to mend it, if there is one.")


class GitHubStanding(Reply):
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
    title: str = Field(description="Its name, with its folder if it is or was in a group.")
    revision: int
    next_run_at: datetime | None
    all_paused: bool = Field(description="If true, nothing runs at `next_run_at`.")
    last_success_at: datetime | None
    needs_review: bool
    group_id: str | None = Field(description="Shared by the members of a group.")
    group_name: str | None
    own_fields: list[str] = Field(description="The fields in which it differs from its group's settings.")
    warning: str | None = Field(
        description="Why its runs would fail, such as a misspelt secret, and the fix."
    )
    file: str | None = Field(description="The file that manages it.")
    paused_because: str | None
    created_at: datetime
    updated_at: datetime
    github: GitHubStanding

    @classmethod
    def of_each(cls, ctx: Context, automations: Sequence[Automation]) -> list[Self]:
        with ctx.db.read() as tx:
            states = github.states_of(tx, [each.id for each in automations])
            found, paused = groups.of_each(tx, automations), preferences.read(tx).paused
        names = {group_id: group.settings.name for group_id, group in found.items()}
        own_fields = dict(ChainMap(*(group.own_fields() for group in found.values())))
        return [
            cls(
                **each.model_dump(exclude={"next_run_at"}) | vars(each.definition),
                title=each.name,
                next_run_at=forecast.next_run_at(each),
                all_paused=paused,
                group_name=names.get(each.group_id),
                own_fields=own_fields.get(each.id, []),
                warning=missing_secret(ctx, each.definition.host, each.definition.secrets),
                github=GitHubStanding.of(states[each.id]),
            )
            for each in automations
        ]


class _Edit(StrictModel):
    revision: OptionalWholeNumber = Field(
        None, description="If given, the edit is refused when the automation is newer."
    )
    more_workspaces: Workspaces | None = Field(
        None, description="Makes it one group with an automation like it in each of these folders."
    )


def optional_fields(names: Iterable[str]) -> dict[str, Any]:
    """Returns these fields of a definition as optional ones, for `create_model`."""
    return {
        # A factory, so that the description shows no default: a field that is left out is left alone.
        name: (
            Definition.model_fields[name].rebuild_annotation(),
            Field(
                default_factory=lambda: None,
                description=describe(name),
                discriminator=Definition.model_fields[name].discriminator,
            ),
        )
        for name in names
    }


def given_fields(body: BaseModel) -> dict[str, Any]:
    """Returns only the fields that the request included."""
    return {name: getattr(body, name) for name in body.model_fields_set}


AutomationPatch = create_model("AutomationPatch", __base__=_Edit, **optional_fields(Definition.model_fields))
NewAutomation = create_model(
    "NewAutomation",
    __base__=Definition,
    template=(StorableText | None, Field(None, description="Start from this template, as the dialog would.")),
    prompt=(
        Definition.model_fields["prompt"].rebuild_annotation(),
        Field(default_factory=lambda: None, description="Required, unless a template gives it."),
    ),
)
Trial = create_model("Trial", __base__=StrictModel, **optional_fields(trials.FIELDS))


class RunRequest(StrictModel):
    input: StorableText | None = Field(None, description="Data for this one run.")


class RefusalOut(Reply):
    subject: str
    why: str
    grant: Grant | None = Field(description="What would allow it in later runs, if an allow-list can.")


class RunOut(Reply):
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
    is_on_github: bool = Field(description="If true, only GitHub can stop it.")
    sandbox: str | None = Field(description="What it ran in. Runs from before 0.3.0 may say `writes`.")
    base_commit: str | None
    follow_up: Status | None
    check_before: CheckResult | None
    check_result: CheckResult | None = Field(description="Of its latest check, with or without a change.")
    evidence: str | None = Field(description="What its latest check showed, in a sentence.")
    measure_before: float | None
    measure_after: float | None
    warnings: Annotated[list[RunWarning], BeforeValidator(lambda stored: stored or [])]
    waiting_for: WaitingFor | None = Field(validation_alias="waits_for")
    refusals: Annotated[list[RefusalOut], BeforeValidator(lambda stored: stored or [])]
    setup_hosts: Annotated[list[str], BeforeValidator(lambda stored: stored or [])]


class Kept(Reply):
    branch: str
