"""Fails a run whose agent, model or workspace today's policy does not allow."""

from pathlib import Path

from app.core.github.cloud import CLOUD_AGENT
from app.core.problems import Invalid
from app.core.runs.statuses import Reason, RunFailed
from app.runs.execution import policy_checks
from app.runs.execution.live import LiveRun
from app.store import preferences
from app.system.policy_files import load_policy
from app.system.sandbox.availability import require_sandbox


def require_allowed(run: LiveRun) -> None:
    definition = run.definition
    load_policy_for(run)
    if definition.is_sandboxed and definition.agent != CLOUD_AGENT:
        require_sandbox()
    policy_checks.require(run, f"agent {definition.agent}", run.policy.judge_agent(definition.agent or ""))
    if definition.model:
        policy_checks.require_model(run, definition.model)
    if definition.workspace and run.policy.needs_intent(Path(definition.workspace).resolve()):
        _require_intent(run, definition.workspace)


def load_policy_for(run: LiveRun) -> None:
    try:
        run.policy = load_policy(run.ctx.settings.home)
    except Invalid as unreadable:
        raise RunFailed(Reason.POLICY, str(unreadable)) from None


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
