"""Everything that a user chooses about an automation."""

from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, Field, ValidationError

from app.core.budgets import Budget
from app.core.fields import StorableText, StrictModel, WholeNumber, first_error
from app.core.github.cloud import CLOUD_AGENT, CloudTarget
from app.core.github.trigger import GitHubTrigger
from app.core.limits import NAME_CHARACTERS, PROMPT_CHARACTERS
from app.core.permissions.actions import Permission
from app.core.permissions.grants import Grant
from app.core.problems import Invalid
from app.core.text import shorten
from app.core.triggers import Manual, Trigger

LOCAL_HOST = "local"
SCRIPT_AGENT = "script"
WEEK_SECONDS = 7 * 24 * 3600
# All that GitHub keeps of a cloud automation.
CLOUD_FIELDS = ("name", "prompt", "enabled", "trigger", "cloud", "model")
# These work on files in this machine's workspace, which the cloud agent never touches.
NOT_FOR_CLOUD_AGENT = ("isolation", "setup_command", "check_command", "repair_turns", "github_writes")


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


def _within_the_calendar(moment: datetime) -> datetime:
    if not 2000 <= moment.year < 3000:
        raise ValueError("Give a date between the years 2000 and 2999.")
    return moment.astimezone(UTC)


Line = Annotated[StorableText, _at_most(4096), AfterValidator(str.strip), AfterValidator(_not_blank)]
Command = Annotated[StorableText, _at_most(20_000), AfterValidator(_not_blank)]
Patterns = Annotated[tuple[Command, ...], Field(max_length=1000)]


class Isolation(StrEnum):
    FOLDER = "folder"
    WORKTREE = "worktree"


class GitHubWrites(StrictModel):
    """What Dawnrun, not the agent, writes to GitHub after a successful run."""

    comment: bool = False
    labels: tuple[Line, ...] = ()
    pull_request: bool = False


class Definition(StrictModel):
    name: Annotated[StorableText, AfterValidator(str.strip), _at_most(NAME_CHARACTERS)] = ""
    prompt: Annotated[StorableText, _at_most(PROMPT_CHARACTERS), AfterValidator(_not_blank)]
    enabled: bool = False

    trigger: Trigger = Manual()
    catch_up: bool = True
    catch_up_within_seconds: WholeNumber | None = Field(None, ge=1, le=52 * WEEK_SECONDS)
    ends_at: Annotated[AwareDatetime, AfterValidator(_within_the_calendar)] | None = None

    workspace: Line | None = None
    isolation: Isolation = Isolation.FOLDER
    base_branch: Line | None = None
    host: Line = LOCAL_HOST
    cloud: CloudTarget | None = None

    agent: Line | None = None
    model: Line | None = None
    mode: Line | None = None
    timeout_seconds: WholeNumber = Field(1800, ge=1, le=WEEK_SECONDS)
    retries: WholeNumber = Field(2, ge=0, le=5)
    budget: Budget = Budget()

    permission: Permission = Permission.READ_ONLY
    allowed_commands: Patterns = ()
    allowed_tools: Patterns = ()
    allowed_paths: Patterns = ()
    allowed_hosts: Patterns = ()
    approval_wait_seconds: WholeNumber = Field(900, ge=0, le=WEEK_SECONDS)

    plugins: tuple[Line, ...] = ()
    workspace_instructions: bool = True
    # None means only under `full`, since hooks and MCP servers run unasked.
    workspace_hooks: bool | None = None

    only_if_new_commits: bool = False
    skip_while_awaiting_review: bool = False
    gate_command: Command | None = None
    setup_command: Command | None = None
    check_command: Command | None = None
    repair_turns: WholeNumber = Field(0, ge=0, le=10)
    github_writes: GitHubWrites = GitHubWrites()

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise first_error(error) from None

    def changed(self, **changes: Any) -> Self:
        return self.read(dict(self) | changes)

    def with_grant(self, grant: Grant) -> Self:
        patterns = dict.fromkeys((*getattr(self, grant.field), *grant.patterns))
        return self.changed(**{grant.field: tuple(patterns)})

    def name_or_default(self) -> str:
        return self.name or shorten(self.prompt, 50, ellipsis="")

    @property
    def in_worktree(self) -> bool:
        return self.isolation is Isolation.WORKTREE

    @property
    def loads_workspace_hooks(self) -> bool:
        return self.permission is Permission.FULL if self.workspace_hooks is None else self.workspace_hooks

    @property
    def polled_repository(self) -> str | None:
        """Where Dawnrun itself must look for events, in lower case."""
        if self.enabled and not self.cloud and isinstance(self.trigger, GitHubTrigger):
            return self.trigger.repository.lower()
        return None

    def require_consistent(self) -> None:
        """Refuse choices that are each valid but cannot work together."""
        if self.cloud:
            self._require_default(set(Definition.model_fields) - set(CLOUD_FIELDS), "a cloud automation")
        if self.agent == CLOUD_AGENT:
            self._require_default(set(NOT_FOR_CLOUD_AGENT), "the Copilot cloud agent")
        script, chat, writes = self.agent == SCRIPT_AGENT, self.workspace is None, self.github_writes
        rules = (
            ("agent", not self.agent and not self.cloud, "Choose an agent."),
            (
                "permission",
                script and self.permission is Permission.ASK,
                "A script cannot ask for approval. Choose read-only, edit or full.",
            ),
            ("repair_turns", script and self.repair_turns, "A script cannot repair its work. Set this to 0."),
            (
                "isolation",
                chat and self.in_worktree,
                "A worktree needs a workspace. Choose a git repository.",
            ),
            (
                "only_if_new_commits",
                chat and self.only_if_new_commits,
                "Chat has no commits to look at. Choose a workspace, or turn this off.",
            ),
            (
                "github_writes",
                (writes.comment or writes.labels) and not isinstance(self.trigger, GitHubTrigger),
                "Comments and labels answer a repository event. Choose a GitHub trigger, or turn them off.",
            ),
            (
                "github_writes",
                writes.pull_request and not (self.in_worktree and self.check_command),
                "A draft pull request needs a checked change. Choose New Worktree and a check command.",
            ),
        )
        for field, broken, message in rules:
            if broken:
                raise Invalid(message, field=field)

    def _require_default(self, fields: set[str], whom: str) -> None:
        for name, field in Definition.model_fields.items():
            if name in fields and getattr(self, name) != field.default:
                raise Invalid(
                    f"This does not apply to {whom}, which works on GitHub. Leave it out.", field=name
                )
