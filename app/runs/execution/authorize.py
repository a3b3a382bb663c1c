"""Answers a run's requests: by the rules where they decide, and otherwise by asking the user."""

import glob
import os
from datetime import timedelta
from pathlib import Path

from app.core.permissions.actions import RUN_TOOLS_SERVER, Action, ActionKind, Permission
from app.core.permissions.grants import Grant, for_this_run, grant_for, patterns_to_run
from app.core.permissions.network import Destination
from app.core.permissions.refusals import Refusal
from app.core.permissions.rules import Rules, decide
from app.core.permissions.verdicts import Decision, Verdict
from app.core.runs.statuses import WaitingFor
from app.core.text.formatting import span
from app.runs import approvals
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
from app.store.database import retry_while_away
from app.store.tables import Answer
from app.system.sandbox.blocked import hidden_among

# An answer is signalled. Looking now and then covers a signal that was lost between machines.
LOOK_SECONDS = 5.0


class Authorizer:
    def __init__(self, run: LiveRun, directory: WorkingDirectory) -> None:
        self._run, self._cwd, self._sandbox = run, _resolve(directory.cwd), directory.sandbox
        self._own_folders = {"<plugins>": run.folder.plugins, "<scratch>": run.folder.scratch}
        if directory.worktree:
            self._own_folders["<worktree>"] = directory.worktree.path
        # For each kind of action, the last refusal, unless the agent has since found a way that was allowed.
        self.standing_refusals: dict[ActionKind, Refusal] = {}

    @property
    def _rules(self) -> Rules:
        definition, folder = self._run.definition, self._run.folder
        check = definition.check_command if definition.agent_may_run_check else None
        commands = for_this_run(definition.allowed_commands, self._own_folders)
        return Rules(
            permission=definition.permission,
            workspace=self._cwd,
            allowed_commands=(*commands, *patterns_to_run(check or "")),
            allowed_tools=definition.allowed_tools,
            allowed_paths=for_this_run(definition.allowed_paths, self._own_folders),
            allowed_hosts=definition.allowed_hosts,
            readable=(folder.scratch, folder.plugins),
            policy=self._run.policy,
            hides=self._hides if self._sandbox else None,
        )

    def _hides(self, path: Path) -> bool:
        assert self._sandbox
        return bool(hidden_among([str(path)], self._sandbox))

    def permit(self, action: Action) -> bool:
        run, rules = self._run, self._rules
        decision = _decide(run, action, rules)
        grant = None
        if decision.verdict is not Verdict.ALLOW and decision.by != "policy":
            grant = grant_for(
                action, workspace=rules.workspace, resolve=_resolve, strict=run.definition.is_sandboxed
            )
            grant = run.unless_secret(grant and grant.for_any_run(self._own_folders))
        answer, why = _answer(run, action, decision, grant)
        if answer is Answer.ALWAYS and grant:
            run.definition = run.definition.with_grant(grant)
        if (
            answer.allows
            and decision.verdict is Verdict.ASK
            and (reached := Destination.of(action.url or ""))
        ):
            run.approved_hosts.append(reached.pattern)
        if not answer.allows:
            needs_level = rules.permission is Permission.READ_ONLY and action.kind is ActionKind.EDIT
            run.refusal = run.note_refusal(
                Refusal(action.subject, why, grant, Permission.ASK if needs_level else None)
            )
            self.standing_refusals[action.kind] = run.refusal
        elif action.server != RUN_TOOLS_SERVER:
            self.standing_refusals.pop(action.kind, None)
        return answer.allows


def judge_own_command(run: LiveRun, command: str, cwd: Path) -> Decision:
    """The user wrote this command, so the level has no say in it. The policy still does."""
    rules = Rules(Permission.FULL, _resolve(cwd), policy=run.policy)
    return _decide(run, Action(ActionKind.COMMAND, command=command, cwd=str(cwd)), rules)


def resolve_by_policy(run: LiveRun, action: Action, decision: Decision) -> bool:
    if decision.verdict is Verdict.ASK and not run.attended:
        decision = Decision(Verdict.REFUSE, "policy", f"{decision.why} Nobody is present to approve it.")
    allowed = decision.verdict is Verdict.ALLOW or _answer(run, action, decision, grant=None)[0].allows
    run.raise_if_interrupted()
    return allowed


def ask_user(run: LiveRun, action: Action) -> bool:
    """For what no level and no allow-list may decide."""
    question = Decision(Verdict.ASK, "level", "Only the user can allow it.")
    return _answer(run, action, question, grant=None)[0].allows


def _decide(run: LiveRun, action: Action, rules: Rules) -> Decision:
    return decide(action, rules, resolve=_resolve, attended=run.attended, expand=_expand)


def _answer(run: LiveRun, action: Action, decision: Decision, grant: Grant | None) -> tuple[Answer, str]:
    by, why = str(decision.by), decision.why
    if decision.verdict is Verdict.ASK:
        answer = _ask(run, action, grant)
        by, why = _who_and_why(run, answer)
    else:
        answer = Answer.ALLOWED if decision.verdict is Verdict.ALLOW else Answer.DENIED
    verdict = "allowed" if answer.allows else "refused"
    run.transcript.list_decision(action, verdict, by=by, why=why)
    if decision.verdict is not Verdict.ALLOW:
        run.transcript.show("decision", {"subject": action.subject, "verdict": verdict, "why": why})
    return answer, why


def _ask(run: LiveRun, action: Action, grant: Grant | None) -> Answer:
    ctx, wait = run.ctx, run.definition.approval_wait_seconds
    if not wait or run.halt.is_set():
        return Answer.EXPIRED
    run.transcript.flush()
    with run.wakeups() as woken, run.waiting_for(WaitingFor.APPROVAL):
        deadline, expires_at = ctx.clock.awake() + wait, ctx.clock.now() + timedelta(seconds=wait)
        asked = retry_while_away(
            lambda: approvals.ask(ctx, run.id, run.transcript.cleaned(action), grant, expires_at)
        )
        while (left := deadline - ctx.clock.awake()) > 0 and not run.halt.is_set():
            if (answer := retry_while_away(lambda: approvals.answer_to(ctx, asked))) is not Answer.WAITING:
                return answer
            ctx.clock.wait(woken, min(left, LOOK_SECONDS))
            woken.clear()
        return retry_while_away(lambda: approvals.expire(ctx, asked))


def _who_and_why(run: LiveRun, answer: Answer) -> tuple[str, str]:
    wait = run.definition.approval_wait_seconds
    match answer:
        case Answer.ALLOWED:
            return "user", "You allowed it once."
        case Answer.ALWAYS:
            return "user", "You allowed it always for this automation."
        case Answer.DENIED:
            return "user", "You denied it."
    if run.halt.is_set():
        return "timeout", "The run ended before anyone answered."
    return (
        "timeout",
        f"Nobody answered within {span(wait)}."
        if wait
        else "It needs approval, and this automation never waits.",
    )


def _resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _expand(pattern: str, folder: Path) -> list[str]:
    return glob.glob(pattern, root_dir=folder)  # noqa: PTH207 (the shell's rules for dot files)
