"""Asks the policy whether a run may use an agent, a model or an MCP server."""

from app.core.permissions.actions import Action, ActionKind
from app.core.permissions.verdicts import Decision
from app.core.runs.statuses import Reason, RunFailed
from app.runs.execution import authorize
from app.runs.execution.live import LiveRun


def require_model(run: LiveRun, model: str | None) -> None:
    require(run, f"model {model or 'of unknown name'}", run.policy.judge_model(model))


def require(run: LiveRun, subject: str, decision: Decision) -> None:
    if not allows(run, subject, decision):
        raise RunFailed(
            Reason.POLICY,
            f"The policy does not allow the {subject}. {decision.why} "
            "Edit the automation, or ask whoever keeps policy.toml.",
        )


def allows(run: LiveRun, subject: str, decision: Decision) -> bool:
    return authorize.resolve_by_policy(run, Action(ActionKind.OTHER, tool=f"Use the {subject}"), decision)
