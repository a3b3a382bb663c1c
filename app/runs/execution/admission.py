"""Checks a run's settings against today's policy."""

from pathlib import Path

from app.core.permissions.actions import Action, ActionKind
from app.core.permissions.verdicts import Decision
from app.core.problems import Invalid
from app.core.statuses import Reason, RunFailed
from app.runs.execution import authorize
from app.runs.execution.live import LiveRun
from app.store import preferences
from app.system.policy_files import load_policy


def require_allowed(run: LiveRun) -> None:
    definition = run.definition
    try:
        run.policy = load_policy(run.ctx.settings.home)
    except Invalid as unreadable:
        raise RunFailed(Reason.POLICY, str(unreadable)) from None
    require(run, f"agent {definition.agent}", run.policy.judge_agent(definition.agent or ""))
    if definition.model:
        require_model(run, definition.model)
    if definition.workspace and run.policy.needs_intent(Path(definition.workspace).resolve()):
        _require_intent(run, definition.workspace)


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


def _require_intent(run: LiveRun, workspace: str) -> None:
    with run.ctx.db.read() as tx:
        intent = preferences.read(tx).intents.get(workspace)
    if not intent:
        raise RunFailed(
            Reason.POLICY,
            f"The policy holds back runs in {workspace} until you have written down what they are for. "
            "Write the intent in Settings.",
        )
    run.transcript.activity("intent", intent)
