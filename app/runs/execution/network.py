"""Decides which hosts a strict run reaches, and records what its sandbox allowed, blocked and hid."""

from functools import partial
from glob import escape

from app.core.permissions.actions import ActionKind, Decision, Verdict
from app.core.permissions.grants import Grant, Refusal
from app.core.permissions.network import Destination
from app.runs.execution.live import LiveTurn
from app.system.sandbox.blocked import hidden_paths_in, hidden_services_in
from app.system.sandbox.network import registries
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.sandbox import Sandbox

# A run may try any number of names.
MOST_RECORDED = 200
SETUP_MAY = Decision(Verdict.ALLOW, "level", "Setup on your own commit may reach other machines.")
HIDDEN = "The strict sandbox hides it."


def rules_for(
    turn: LiveTurn, *, any_other_machine: bool = False, with_registries: bool = True
) -> NetworkRules:
    return NetworkRules(
        judge=partial(judge, turn, any_other_machine=any_other_machine, with_registries=with_registries),
        report=partial(_report, turn, set()),
        connected=partial(_note_connection, turn),
        named=(
            *turn.definition.allowed_hosts,
            *_dawnrun_itself(turn),
            *(registries.configured() if with_registries else ()),
        ),
    )


def judge(
    turn: LiveTurn, destination: Destination, *, any_other_machine: bool = False, with_registries: bool = True
) -> Decision:
    if destination.is_named_in(_dawnrun_itself(turn)):
        return Decision(Verdict.ALLOW, "level", "The assistant's tools ask Dawnrun there.")
    objection = turn.walls.policy.judge_host(destination.host)
    is_approved = destination.matching(turn.walls.approved_hosts)
    if objection.verdict is Verdict.REFUSE or (objection.verdict is Verdict.ASK and not is_approved):
        return Decision(Verdict.REFUSE, "policy", objection.why)
    if pattern := destination.matching(turn.definition.allowed_hosts):
        return Decision(Verdict.ALLOW, "allow-list", f"This automation allows `{pattern}`.")
    if is_approved:
        return Decision(Verdict.ALLOW, "level", "You allowed it for this run.")
    if with_registries and registries.is_registry(destination):
        return Decision(Verdict.ALLOW, "level", "One of your package managers uses it as a registry.")
    if any_other_machine:
        return SETUP_MAY
    return Decision(Verdict.REFUSE, "level", f"{destination.pattern} is not among the allowed hosts.")


def report_hidden(turn: LiveTurn, errors: str, sandbox: Sandbox | None) -> None:
    """Records the files and the services of this machine that a command's errors say it missed."""
    if sandbox is None:
        return
    known = {each.subject for each in turn.outcome.refusals}
    for path in map(str, hidden_paths_in(errors, sandbox)):
        if path not in known:
            _refuse(turn, ActionKind.READ, Refusal(path, HIDDEN, Grant("allowed_paths", (escape(path),))))
    for service, why in hidden_services_in(errors, sandbox).items():
        if service not in known:
            _refuse(turn, ActionKind.NETWORK, Refusal(service, why, Grant("allowed_hosts", (service,))))


def _dawnrun_itself(turn: LiveTurn) -> list[str]:
    """Returns the server's address for the assistant, whose key only reads and proposes."""
    return [turn.ctx.url.removeprefix("http://")] if turn.run.is_assistant else []


def _note_connection(turn: LiveTurn, destination: Destination, succeeded: bool) -> None:
    (turn.walls.unreachable.discard if succeeded else turn.walls.unreachable.add)(destination.pattern)


def _report(
    turn: LiveTurn,
    seen: set[tuple[str, Verdict]],
    destination: Destination,
    decision: Decision,
    entry: str | None,
) -> None:
    subject = destination.pattern
    if (subject, decision.verdict) in seen or len(seen) >= MOST_RECORDED:
        return
    seen.add((subject, decision.verdict))
    if decision.verdict is not Verdict.ALLOW:
        grant = Grant("allowed_hosts", (entry,)) if entry else None
        # The record shows the reason beside the host.
        why = decision.why.replace(f"{subject} is ", "It is ", 1)
        _refuse(turn, ActionKind.NETWORK, Refusal(subject, why, grant), by=decision.by)
        return
    turn.transcript.activity(
        ActionKind.NETWORK, subject, decision="allowed", by=decision.by, detail=decision.why
    )
    if decision == SETUP_MAY:
        turn.outcome.setup_hosts.append(turn.transcript.clean(subject))


def _refuse(turn: LiveTurn, kind: ActionKind, refusal: Refusal, *, by: str = "level") -> None:
    by = "policy" if by == "policy" else "sandbox"
    turn.transcript.activity(kind, refusal.subject, decision="refused", by=by, detail=refusal.why)
    turn.transcript.show("decision", {"subject": refusal.subject, "verdict": "refused", "why": refusal.why})
    turn.walls.blocked.append(turn.note_refusal(refusal))
