"""States which field applies to which automation, for validation, the dialog and the API.

A condition is written as the dialog's script reads it: `agent!=script,codex target=folder | cloud=on`.
It holds if all terms on one side of a bar do, and a term holds if the fact has one of its values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import BaseModel

from app.core.definition import (
    DEFAULTS,
    SCRIPT_AGENT,
    UPDATER_AGENT,
    WITHOUT_A_MODEL,
    CheckOptions,
    Definition,
    InPlaceOptions,
    Isolation,
    WorktreeOptions,
)
from app.core.evidence.measures import LINT
from app.core.github.cloud import CLOUD_AGENT
from app.core.permissions.actions import Permission, SandboxKind
from app.core.problems import Invalid

# All that GitHub keeps of a cloud automation.
CLOUD_FIELDS = ("name", "prompt", "enabled", "trigger", "cloud", "model")
IN_WORKTREE = "target=folder isolation=worktree,branch"
_NO_MODEL = ",".join(WITHOUT_A_MODEL)
_CUSTOMIZATIONS = ("plugins", "workspace_instructions", "workspace_hooks")


@dataclass(frozen=True)
class Scope:
    condition: str
    # Completes "Applies only ...".
    words: str
    fields: tuple[str, ...]
    # The error for a value outside the scope. With none, the value is stored and has no effect.
    refusal: str | None = None


# In order: a field that an earlier scope drops no longer counts as a fact for a later one.
SCOPES = (
    Scope(
        "cloud!=on",
        "outside the cloud",
        tuple(name for name in Definition.model_fields if name not in CLOUD_FIELDS),
        "This does not apply to a cloud automation, which works on GitHub. Leave it out.",
    ),
    Scope(
        f"agent!={CLOUD_AGENT}",
        "to agents that work on the host",
        (
            "isolation",
            "setup_command",
            "check_command",
            "lint_command",
            "only_if_check_fails",
            "repair_turns",
            "github_writes",
        ),
        "This does not apply to the Copilot cloud agent, which works on GitHub. Leave it out.",
    ),
    Scope(
        f"agent!={CLOUD_AGENT} | gate_command!=",
        "where something runs on the host",
        ("permission", "sandbox", "env", "secrets"),
    ),
    Scope("permission!=auto,full", "below the level auto", ("sandbox",)),
    Scope(
        f"agent!={_NO_MODEL}",
        "to agents that can repair their work",
        ("repair_turns",),
        "Only an agent with a model can repair its work. Set this to 0.",
    ),
    Scope(f"agent!={_NO_MODEL}", "to agents with a model", ("model",)),
    Scope(
        f"{IN_WORKTREE} agent!={UPDATER_AGENT},{CLOUD_AGENT}",
        "to agents that edit a worktree",
        ("measure_command", "measure_goal", "attempts"),
        "Only in a worktree can an agent's attempt be undone. Choose New Worktree and a coding agent.",
    ),
    Scope(
        f"agent!={UPDATER_AGENT} measure_command=",
        "where no attempts are made",
        ("check_first", "only_if_check_fails", "repair_turns"),
    ),
    Scope(
        f"agent!={_NO_MODEL},{CLOUD_AGENT}",
        "to coding agents on the host",
        (
            "mode",
            "resume",
            "agent_may_run_check",
            "review_turn",
            "upkeep_turns",
            "allowed_commands",
            "allowed_tools",
            "reads_github",
            *_CUSTOMIZATIONS,
        ),
    ),
    Scope(
        f"agent!={_NO_MODEL},{CLOUD_AGENT} | sandbox=strict permission!=full | permission=auto",
        "to coding agents on the host, or in the sandbox",
        ("allowed_paths", "allowed_hosts"),
    ),
    Scope(
        "target=folder",
        "with a workspace",
        ("isolation",),
        "A worktree needs a workspace. Choose a git repository.",
    ),
    Scope(
        "target=folder",
        "with a workspace",
        ("only_if_new_commits",),
        "Chat has no commits to look at. Choose a workspace, or turn this off.",
    ),
    Scope("target=folder isolation=folder", "in the workspace itself", tuple(InPlaceOptions.model_fields)),
    Scope(
        "isolation!=branch",
        "without a lasting branch",
        ("keep_changes",),
        "A lasting branch is made of the runs' changes. Keep changes, or choose New Worktree.",
    ),
    Scope(IN_WORKTREE, "in a worktree", tuple(WorktreeOptions.model_fields)),
    Scope("target=folder | trigger=github", "with a workspace or a GitHub trigger", ("reads_github",)),
    Scope(
        f"{IN_WORKTREE} | agent={CLOUD_AGENT}",
        "in a worktree, or to the Copilot cloud agent",
        ("base_branch",),
    ),
    # `only_if_check_fails` with no check is a mistake, which must not be dropped in silence.
    Scope(
        "check_command!= | lint_command!=",
        "with a check or lint command",
        (*CheckOptions.model_fields.keys() - {"only_if_check_fails"}, "agent_may_run_check"),
    ),
    Scope(
        "trigger=github",
        "with a GitHub trigger",
        ("github_writes.comment", "github_writes.labels"),
        "Comments and labels answer a repository event. Choose a GitHub trigger, or turn them off.",
    ),
    Scope(IN_WORKTREE, "in a worktree", ("github_writes.pull_request", "review_turn")),
)


def condition_for(field: str) -> str:
    """Returns the one condition under which the field applies."""
    sides = product(*(scope.condition.split(" | ") for scope in _scopes_of(field)))
    return " | ".join(" ".join(side) for side in sides)


def describe(field: str) -> str | None:
    limits = dict.fromkeys(scope.words for scope in _scopes_of(field))
    return f"Applies only {'; '.join(limits)}." if limits else None


def applying_only(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a definition's fields, with the default in each one that does not apply."""
    kept = dict(fields)
    for scope in SCOPES:
        if not _holds(scope.condition, kept):
            for name, _, part in (field.partition(".") for field in scope.fields):
                default = getattr(DEFAULTS, name)
                kept[name] = dict(kept.get(name, ())) | {part: getattr(default, part)} if part else default
    if kept.get("permission") == Permission.FULL:
        kept["sandbox"] = SandboxKind.OFF
    return kept


def require_consistent(definition: Definition) -> None:
    """Refuses choices that are each valid but cannot work together."""
    for scope in SCOPES:
        if scope.refusal and not _holds(scope.condition, dict(definition)):
            for field in scope.fields:
                if _value(definition, field) != _value(DEFAULTS, field):
                    raise Invalid(scope.refusal, field=field.partition(".")[0])
    if not (definition.agent or definition.cloud):
        raise Invalid("Choose an agent.", field="agent")
    if definition.agent == SCRIPT_AGENT and definition.permission is Permission.ASK:
        raise Invalid("A script cannot ask for approval. Choose another level.", field="permission")
    may_edit = definition.permission is not Permission.READ_ONLY
    if definition.agent == UPDATER_AGENT and not (may_edit and definition.isolation is Isolation.WORKTREE):
        raise Invalid("The updater edits a worktree. Choose New Worktree and the level auto.", field="agent")
    _require_a_possible_sandbox(definition)
    if definition.only_if_check_fails and not definition.check:
        raise Invalid(
            "This automation runs only if its check fails, and it has none. "
            "Give the command that runs the project's tests.",
            field="check_command",
        )
    if definition.attempts > 1 and not definition.measure_command:
        raise Invalid("Attempts need a measure. Give the command that prints it.", field="measure_command")
    if definition.measure_command == LINT and not definition.lint_command:
        raise Invalid("There are no complaints to count. Give the lint command.", field="lint_command")
    if definition.github_writes.pull_request and not (definition.in_worktree and definition.check_command):
        raise Invalid(
            "A draft pull request needs a checked change. Choose New Worktree and a check command.",
            field="github_writes",
        )


def _require_a_possible_sandbox(definition: Definition) -> None:
    if definition.permission is Permission.AUTO and definition.workspace and not definition.in_worktree:
        raise Invalid(
            "The level auto runs any command unasked, so it cannot work in your own checkout. "
            "Choose New Worktree or Chat.",
            field="permission",
        )
    if definition.permission is Permission.FULL and definition.is_sandboxed:
        raise Invalid("The level full has no sandbox. Choose auto, or turn the sandbox off.", field="sandbox")
    if definition.github_writes.pull_request and not definition.keep_changes:
        raise Invalid(
            "A draft pull request needs the change. Keep changes, or turn the pull request off.",
            field="keep_changes",
        )


def _scopes_of(field: str) -> list[Scope]:
    return [scope for scope in SCOPES if {field, field.partition(".")[0]} & set(scope.fields)]


def _value(definition: BaseModel, field: str) -> object:
    name, _, part = field.partition(".")
    return getattr(getattr(definition, name), part) if part else getattr(definition, name)


def _holds(condition: str, fields: Mapping[str, Any]) -> bool:
    facts = {
        **fields,
        "cloud": "on" if fields.get("cloud") else "",
        "target": "folder" if fields.get("workspace") else "chat",
        "isolation": fields.get("isolation", "folder"),
        "trigger": dict(fields.get("trigger", ())).get("kind"),
    }

    def is_true(term: str) -> bool:
        name, _, values = term.partition("=")
        return ((facts.get(name.rstrip("!")) or "") in values.split(",")) != name.endswith("!")

    return any(all(map(is_true, side.split())) for side in condition.split(" | "))
