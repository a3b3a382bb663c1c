"""Answers a run's requests: by the rules where they decide, and otherwise by asking the user."""

import glob
import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from threading import Event

from app.core.permissions.actions import RUN_TOOLS_SERVER, Action, ActionKind, Decision, Permission, Verdict
from app.core.permissions.grants import Grant, Refusal, for_this_run, grant_for, patterns_to_run
from app.core.permissions.network import Destination
from app.core.permissions.rules import Rules, decide
from app.core.runs.statuses import Reason, RunFailed, WaitingFor
from app.core.text.formatting import span
from app.runs import approvals
from app.runs.execution.live import LiveTurn
from app.runs.execution.network import hidden_among
from app.runs.execution.working_directory import WorkingDirectory
from app.store.database import retry_while_away
from app.store.tables import Answer

# An answer is signalled. Looking now and then covers a signal that was lost between machines.
LOOK_SECONDS = 5.0
USERS_ANSWERS = {
    Answer.ALLOWED: "You allowed it once.",
    Answer.ALWAYS: "You allowed it always for this automation.",
    Answer.DENIED: "You denied it.",
}


class Authorizer:
    def __init__(self, turn: LiveTurn, directory: WorkingDirectory) -> None:
        self._turn, self._cwd, self._sandbox = turn, _resolve(directory.cwd), directory.sandbox
        self._own_folders = {"<plugins>": turn.folder.plugins, "<scratch>": turn.folder.scratch}
        if directory.worktree:
            self._own_folders["<worktree>"] = directory.worktree.path
        # While it is set, no request waits for the user.
        self.agent_has_ended = Event()
        self.last_refusal: Refusal | None = None
        # For each kind of action, the last refusal, unless the agent has since found a way that was allowed.
        self.standing_refusals: dict[ActionKind, Refusal] = {}

    @property
    def _rules(self) -> Rules:
        definition, folder = self._turn.definition, self._turn.folder
        own = (definition.check_command, definition.lint_command) if definition.agent_may_run_check else ()
        commands = for_this_run(definition.allowed_commands, self._own_folders)
        return Rules(
            permission=definition.permission,
            workspace=self._cwd,
            allowed_commands=(*commands, *(each for check in own for each in patterns_to_run(check or ""))),
            allowed_tools=definition.allowed_tools,
            allowed_paths=for_this_run(definition.allowed_paths, self._own_folders),
            allowed_hosts=definition.allowed_hosts,
            readable=(folder.scratch, folder.plugins, folder.logs),
            policy=self._turn.walls.policy,
            hides=self._hides if self._sandbox else None,
        )

    def _hides(self, path: Path) -> bool:
        assert self._sandbox
        return bool(hidden_among([str(path)], self._sandbox))

    def permit(self, action: Action) -> bool:
        turn, rules = self._turn, self._rules
        decision = _decide(turn, action, rules)
        grant = None
        if decision.verdict is not Verdict.ALLOW and decision.by != "policy":
            grant = grant_for(
                action, workspace=rules.workspace, resolve=_resolve, strict=turn.definition.is_sandboxed
            )
            grant = turn.unless_secret(grant and grant.for_any_run(self._own_folders))
        answer, why = _answer(turn, action, decision, grant, self.agent_has_ended)
        if answer is Answer.ALWAYS and grant:
            turn.definition = turn.definition.with_grant(grant)
        reached = Destination.of(action.url or "")
        if reached and answer.allows and decision.verdict is Verdict.ASK:
            turn.walls.approved_hosts.append(reached.pattern)
        if not answer.allows:
            needs_level = rules.permission is Permission.READ_ONLY and action.kind is ActionKind.EDIT
            self.last_refusal = turn.note_refusal(
                Refusal(action.subject, why, grant, Permission.ASK if needs_level else None)
            )
            self.standing_refusals[action.kind] = self.last_refusal
        elif action.server != RUN_TOOLS_SERVER:
            self.standing_refusals.pop(action.kind, None)
        return answer.allows


def require_command(turn: LiveTurn, step: str, command: str, cwd: Path) -> None:
    """Judges a command that the user wrote by the policy alone, since the level has no say in it."""
    turn.control.raise_if_interrupted()
    action = Action(ActionKind.COMMAND, command=command, cwd=str(cwd))
    decision = _decide(turn, action, Rules(Permission.FULL, _resolve(cwd), policy=turn.walls.policy))
    require(turn, f"{step} command", decision, action)
    turn.transcript.activity(ActionKind.COMMAND, command, detail=f"The automation's {step} command.")


def require_model(turn: LiveTurn, model: str | None) -> None:
    require(turn, f"model {model or 'of unknown name'}", turn.walls.policy.judge_model(model))


def require(turn: LiveTurn, subject: str, decision: Decision, action: Action | None = None) -> None:
    if not allows(turn, subject, decision, action):
        fix = "Edit the automation, or ask whoever keeps policy.toml."
        raise RunFailed(Reason.POLICY, f"The policy does not allow the {subject}. {decision.why} {fix}")


def allows(turn: LiveTurn, subject: str, decision: Decision, action: Action | None = None) -> bool:
    """Returns whether the policy's decision allows it, or else the user, if the policy asks them."""
    if decision.verdict is Verdict.ASK and not turn.attended:
        decision = Decision(Verdict.REFUSE, "policy", f"{decision.why} Nobody is present to approve it.")
    action = action or Action(ActionKind.OTHER, tool=f"Use the {subject}")
    allowed = decision.verdict is Verdict.ALLOW or _answer(turn, action, decision, grant=None)[0].allows
    turn.control.raise_if_interrupted()
    return allowed


def ask_user(turn: LiveTurn, action: Action) -> bool:
    """Asks the user about an action that no level and no allow-list may decide."""
    question = Decision(Verdict.ASK, "level", "Only the user can allow it.")
    return _answer(turn, action, question, grant=None)[0].allows


def _decide(turn: LiveTurn, action: Action, rules: Rules) -> Decision:
    return decide(action, rules, resolve=_resolve, attended=turn.attended, expand=_expand)


def _answer(
    turn: LiveTurn, action: Action, decision: Decision, grant: Grant | None, withdrawn: Event | None = None
) -> tuple[Answer, str]:
    def is_moot() -> bool:
        return turn.control.halt.is_set() or bool(withdrawn and withdrawn.is_set())

    by, why = str(decision.by), decision.why
    if decision.verdict is Verdict.ASK:
        answer = _ask(turn, action, grant, is_moot)
        by, why = _who_and_why(turn, answer, is_moot=is_moot())
    else:
        answer = Answer.ALLOWED if decision.verdict is Verdict.ALLOW else Answer.DENIED
    verdict = "allowed" if answer.allows else "refused"
    turn.transcript.list_decision(action, verdict, by=by, why=why)
    if decision.verdict is not Verdict.ALLOW:
        turn.transcript.show("decision", {"subject": action.subject, "verdict": verdict, "why": why})
    return answer, why


def _ask(turn: LiveTurn, action: Action, grant: Grant | None, is_moot: Callable[[], bool]) -> Answer:
    ctx, wait = turn.ctx, turn.definition.approval_wait_seconds
    if not wait or is_moot():
        return Answer.EXPIRED
    turn.transcript.flush()
    with turn.control.wakeups() as woken, turn.control.waiting_for(WaitingFor.APPROVAL):
        deadline, expires_at = ctx.clock.awake() + wait, ctx.clock.now() + timedelta(seconds=wait)
        shown = turn.transcript.without_secrets(action)
        asked = retry_while_away(lambda: approvals.ask(ctx, turn.run.id, shown, grant, expires_at))
        while (left := deadline - ctx.clock.awake()) > 0 and not is_moot():
            if (answer := retry_while_away(lambda: approvals.answer_to(ctx, asked))) is not Answer.WAITING:
                return answer
            ctx.clock.wait(woken, min(left, LOOK_SECONDS))
            woken.clear()
        return retry_while_away(lambda: approvals.expire(ctx, asked))


def _who_and_why(turn: LiveTurn, answer: Answer, *, is_moot: bool) -> tuple[str, str]:
    if answer in USERS_ANSWERS:
        return "user", USERS_ANSWERS[answer]
    if is_moot:
        return "timeout", "The turn ended before anyone answered."
    if wait := turn.definition.approval_wait_seconds:
        return "timeout", f"Nobody answered within {span(wait)}."
    return "timeout", "It needs approval, and this automation never waits."


def _resolve(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _expand(pattern: str, folder: Path) -> list[str]:
    return glob.glob(pattern, root_dir=folder)  # noqa: PTH207 (the shell's rules for dot files)
