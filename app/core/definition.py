"""Everything that a user chooses about an automation."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from app.core.budgets import Budget
from app.core.fields import (
    Moment,
    OptionalWholeNumber,
    StorableText,
    StrictModel,
    VariableName,
    WholeNumber,
    first_error,
)
from app.core.github.cloud import CLOUD_AGENT, CloudTarget
from app.core.github.trigger import GitHubTrigger
from app.core.limits import NAME_CHARACTERS, PROMPT_CHARACTERS
from app.core.permissions.actions import Permission, SandboxKind
from app.core.permissions.grants import Grant
from app.core.text.formatting import shorten
from app.core.triggers import Manual, Trigger

LOCAL_HOST = "local"
SCRIPT_AGENT = "script"
UPDATER_AGENT = "updater"
WITHOUT_A_MODEL = (SCRIPT_AGENT, UPDATER_AGENT)
WEEK_SECONDS = 7 * 24 * 3600
COMMAND_FIELDS = ("setup_command", "check_command", "lint_command")


def _at_most(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > limit:
            raise ValueError(f"This has {len(text):,} characters, and the limit is {limit:,}. Shorten it.")
        return text

    return AfterValidator(check)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("This is empty. Fill it in.")
    return text


def _not_writes(sandbox: object) -> object:
    if sandbox == "writes":
        raise ValueError(
            "The sandbox `writes` is gone. Leave this field out to get `strict`, and name what the run needs "
            "in `allowed_hosts` and `allowed_paths`. To have no sandbox, set it to `off`."
        )
    return sandbox


Line = Annotated[StorableText, _at_most(4096), AfterValidator(str.strip), AfterValidator(_not_blank)]
Command = Annotated[StorableText, _at_most(20_000), AfterValidator(_not_blank)]
Patterns = Annotated[tuple[Command, ...], Field(max_length=1000)]


class Isolation(StrEnum):
    FOLDER = "folder"
    WORKTREE = "worktree"
    # A worktree too, which starts from the automation's lasting branch and commits there.
    BRANCH = "branch"


class GitHubWrites(StrictModel):
    """What Dawnrun, not the agent, writes to GitHub after a successful run."""

    comment: bool = False
    labels: tuple[Line, ...] = ()
    pull_request: bool = False


class Task(StrictModel):
    """What is done, and when."""

    name: Annotated[StorableText, AfterValidator(str.strip), _at_most(NAME_CHARACTERS)] = ""
    prompt: Annotated[StorableText, _at_most(PROMPT_CHARACTERS), AfterValidator(_not_blank)]
    enabled: bool = False
    trigger: Trigger = Manual()
    catch_up: bool = True
    catch_up_within_seconds: OptionalWholeNumber = Field(None, ge=1, le=52 * WEEK_SECONDS)
    ends_at: Moment | None = None


class Place(StrictModel):
    """Where the commands run, and which. With `Rights`, it is all that a trial needs."""

    workspace: Line | None = None
    base_branch: Line | None = None
    host: Line = LOCAL_HOST
    setup_command: Command | None = None
    check_command: Command | None = None
    lint_command: Command | None = None
    timeout_seconds: WholeNumber = Field(1800, ge=1, le=WEEK_SECONDS)


class Performer(StrictModel):
    """What does the work, and on which files."""

    isolation: Isolation = Isolation.FOLDER
    cloud: CloudTarget | None = None
    agent: Line | None = None
    model: Line | None = None
    mode: Line | None = None
    retries: WholeNumber = Field(2, ge=0, le=5)
    resume: bool = True
    budget: Budget = Budget()


class Rights(StrictModel):
    """What a run may do. An edit that takes any of it away holds for every later turn."""

    permission: Permission = Permission.READ_ONLY
    sandbox: Annotated[SandboxKind, BeforeValidator(_not_writes)] = SandboxKind.STRICT
    allowed_commands: Patterns = ()
    allowed_tools: Patterns = ()
    allowed_paths: Patterns = ()
    allowed_hosts: Patterns = ()
    reads_github: bool = False
    agent_may_run_check: bool = False
    env: Annotated[dict[VariableName, Annotated[StorableText, _at_most(20_000)]], Field(max_length=100)] = (
        Field(default_factory=dict)
    )
    secrets: Annotated[tuple[VariableName, ...], Field(max_length=100)] = ()
    plugins: tuple[Line, ...] = ()
    # None means only under `full`, since hooks and MCP servers run unasked.
    workspace_hooks: bool | None = None
    github_writes: GitHubWrites = GitHubWrites()


class InPlaceOptions(StrictModel):
    follow_upstream: bool = True


class WorktreeOptions(StrictModel):
    keep_changes: bool = True
    skip_while_awaiting_review: bool = False
    max_open_changes: WholeNumber = Field(5, ge=1, le=1000)
    upkeep_turns: WholeNumber = Field(0, ge=0, le=10)


class CheckOptions(StrictModel):
    check_first: bool = False
    only_if_check_fails: bool = False
    # None leaves the check under the run's own time limit.
    check_timeout_seconds: OptionalWholeNumber = Field(None, ge=1, le=WEEK_SECONDS)
    repair_turns: WholeNumber = Field(0, ge=0, le=10)
    review_turn: bool = False


class Chat(StrictModel):
    """The target that has no workspace."""


class InPlace(InPlaceOptions):
    """The workspace itself."""

    workspace: str


class InWorktree(WorktreeOptions):
    """A checkout of the run's own."""

    workspace: str
    base_branch: str
    has_lasting_branch: bool


class Check(CheckOptions):
    """What judges a change. It has at least one of the two commands."""

    check_command: str | None
    lint_command: str | None


Target = Chat | InPlace | InWorktree | CloudTarget
Part = TypeVar("Part", bound=StrictModel)


class Definition(CheckOptions, WorktreeOptions, InPlaceOptions, Rights, Performer, Place, Task):
    """The fields under their public names. `target` and `check` hold only those that apply."""

    approval_wait_seconds: WholeNumber = Field(900, ge=0, le=WEEK_SECONDS)
    workspace_instructions: bool = True

    measure_command: Command | None = None
    measure_goal: Literal["lower", "higher"] = "lower"
    attempts: WholeNumber = Field(1, ge=1, le=100)

    only_if_new_commits: bool = False
    gate_command: Command | None = None
    deliver_answer: bool = False

    @model_validator(mode="before")
    @classmethod
    def _sandbox_of_the_level(cls, fields: Any) -> Any:
        """Makes `auto` strict and `full` off. A `full` that asks for the sandbox is refused on saving."""
        level = fields.get("permission") if isinstance(fields, Mapping) else None
        if level == Permission.AUTO and fields.get("sandbox") == SandboxKind.OFF:
            return {**fields, "sandbox": SandboxKind.STRICT}
        return {"sandbox": SandboxKind.OFF, **fields} if level == Permission.FULL else fields

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise first_error(error) from None

    def changed(self, **changes: Any) -> Self:
        fields = dict(self) | changes
        # `off` comes and goes with `full`, so that lowering the level brings the sandbox back.
        if fields["permission"] != self.permission:
            was_implied = self.permission is Permission.FULL and "sandbox" not in changes
            if was_implied or (fields["permission"] == Permission.FULL and fields["sandbox"] == self.sandbox):
                del fields["sandbox"]
        return self.read(fields)

    def with_grant(self, grant: Grant) -> Self:
        patterns = dict.fromkeys((*getattr(self, grant.field), *grant.patterns))
        return self.changed(**{grant.field: tuple(patterns)})

    def limited_by(self, newer: Self) -> Self:
        """Returns it without any right that a later edit has taken away. It gains none."""
        older = self.changed(workspace_hooks=self.loads_workspace_hooks)
        newer = newer.changed(workspace_hooks=newer.loads_workspace_hooks)
        rights = {name: _lesser(getattr(older, name), getattr(newer, name)) for name in Rights.model_fields}
        return (
            self if all(getattr(older, name) == rights[name] for name in rights) else self.changed(**rights)
        )

    @property
    def target(self) -> Target:
        if self.cloud or not self.workspace:
            return self.cloud or Chat()
        return self._part(InWorktree) if self.in_worktree else self._part(InPlace)

    @property
    def check(self) -> Check | None:
        return self._part(Check) if self.check_command or self.lint_command else None

    def _part(self, kind: type[Part]) -> Part:
        return cast(Part, kind.model_construct(**{name: getattr(self, name) for name in kind.model_fields}))

    def name_or_default(self) -> str:
        return self.name or shorten(self.prompt, 50, ellipsis="")

    @property
    def in_worktree(self) -> bool:
        return self.isolation is not Isolation.FOLDER

    @property
    def makes_changes(self) -> bool:
        """Whether its runs may leave a change to review."""
        return self.in_worktree and self.keep_changes and self.permission is not Permission.READ_ONLY

    @property
    def has_lasting_branch(self) -> bool:
        return self.isolation is Isolation.BRANCH

    @property
    def detected_fields(self) -> tuple[str, ...]:
        """The commands that are detected for a new automation which leaves them out."""
        if not self.in_worktree or self.permission is Permission.READ_ONLY:
            return ()
        # An audit keeps no change to check, and a failing test must not turn its report red.
        return COMMAND_FIELDS if self.keep_changes else ("setup_command",)

    @property
    def checks_first(self) -> bool:
        return self.check is not None and (self.check_first or self.only_if_check_fails)

    @property
    def may_resume(self) -> bool:
        return self.resume and self.agent not in (*WITHOUT_A_MODEL, CLOUD_AGENT)

    @property
    def is_made_afresh(self) -> bool:
        """Whether a new run replaces its open change, which is never merged with a newer base."""
        return self.agent == UPDATER_AGENT

    @property
    def is_sandboxed(self) -> bool:
        return self.sandbox is SandboxKind.STRICT

    @property
    def loads_workspace_hooks(self) -> bool:
        return self.permission is Permission.FULL if self.workspace_hooks is None else self.workspace_hooks

    @property
    def polled_repository(self) -> str | None:
        """Where Dawnrun itself must look for events, in lower case."""
        if self.enabled and not self.cloud and isinstance(self.trigger, GitHubTrigger):
            return self.trigger.repository.lower()
        return None


DEFAULTS = Definition.model_construct(prompt="")


def differing_fields(one: Definition, other: Definition) -> list[str]:
    return [name for name, value in vars(one).items() if value != getattr(other, name)]


def chosen_fields(definition: Definition) -> dict[str, Any]:
    """Returns the fields that do not have their default value, as JSON."""
    implied = {"sandbox"} if definition.permission is Permission.FULL else set()
    return definition.model_dump(mode="json", include=set(differing_fields(definition, DEFAULTS)) - implied)


def _lesser(one: Any, other: Any) -> Any:
    """Returns as much of a right as both values give. An enum lists its members from the least up."""
    match one:
        case StrEnum():
            return min(one, other, key=list(type(one)).index)
        case StrictModel():
            return type(one)(**{name: _lesser(value, getattr(other, name)) for name, value in one})
        case dict():
            # A variable's new value may be a lesser account's.
            return {name: other[name] for name in one if name in other}
        case tuple():
            return tuple(each for each in one if each in other)
    return one and other
