"""Decides which hosts a strict run reaches, and records what its sandbox allowed, blocked and hid."""

import os
import re
import sys
from functools import partial
from glob import escape
from pathlib import Path

from app.core.permissions.actions import ActionKind, Decision, Verdict
from app.core.permissions.grants import Grant, Refusal
from app.core.permissions.network import EVERY_LOCAL_PORT, Destination, opens_every_local_port
from app.runs.execution.live import LiveTurn
from app.system.sandbox.network import registries
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.rules import is_hidden, listening_ports
from app.system.sandbox.sandbox import Sandbox

# A run may try any number of names.
MOST_RECORDED = 200
SETUP_MAY = Decision(Verdict.ALLOW, "level", "Setup on your own commit may reach other machines.")
HIDDEN = "The strict sandbox hides it."
MOST_LINES = 50
_NOT_FOUND = re.compile(
    r"(?i)no such file|not found|ENOENT|EPERM|not permitted|does not exist|permission denied|EACCES"
    r"|(can.?t|cannot|could not) (open|find|read)"
)
# Gemini reports output as a terminal shows it: wrapped at 80 columns, and padded with spaces.
_WRAPPED = re.compile(r"(?m)^(.{78}(?:\S.|.\S))\n")
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<![\w.])~?/[^\s'"`:,;()]+""")
_REFUSED = re.compile(r"(?i)refused|(failed to|couldn.t|could not|can.?t|cannot) connect")
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|\[?::1\]?)(?::|\W{1,4}port\W)(\d{2,5})\b")
_FORBIDDEN_CONNECTION = re.compile(
    r"(?is)(connect|socket|urlopen).{0,200}(EPERM|operation not permitted)|connect to the gradle daemon"
    r"|failed to connect to (localhost|127\.0\.0\.1)"
)
# From here on, macOS gives out ports to servers that ask for any.
FIRST_CHOSEN_PORT = 49152
OWN_SERVICE = "It is a service of this machine."
NO_OWN_LOOPBACK = (
    "On macOS a run shares this machine's ports, so it cannot reach even a server that it started. "
    "Allowing this opens all of them but Dawnrun's, also those of your databases and other services."
)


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


def hidden_paths_in(output: str, sandbox: Sandbox) -> list[Path]:
    every = dict.fromkeys([*output.splitlines(), *_WRAPPED.sub(r"\1", output).splitlines()])
    lines = [line[:2000] for line in every if _NOT_FOUND.search(line)][-MOST_LINES:]
    named = [name for line in lines for name in _PATH.findall(line)]
    # Errors name the workspace's own files without their folder.
    nearby = [
        str(each) for each in sandbox.private if each.is_file() and any(each.name in line for line in lines)
    ]
    return hidden_among([*named, *nearby], sandbox)


def hidden_among(names: list[str], sandbox: Sandbox) -> list[Path]:
    """Returns the hidden paths that `allowed_paths` could show, as they are named outside the sandbox."""
    if not names:
        return []
    rules, found = sandbox.rules(), []
    for name in dict.fromkeys(names):
        path = Path(
            os.path.normpath(name.replace("~", str(sandbox.home_seen_at), 1) if name[:1] == "~" else name)
        )
        if path.is_relative_to(sandbox.home_seen_at):
            below = path.relative_to(sandbox.home_seen_at)
            path = Path() if os.path.lexists(sandbox.home / below) else Path.home() / below
        if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110 (a name of any length)
            continue
        real = path.resolve()
        is_dawnruns = any(real.is_relative_to(each.resolve()) for each in sandbox.hidden)
        is_passed_through = real.is_dir() and any(each.is_relative_to(real) for each in rules)
        if is_hidden(real, rules) and not (is_dawnruns or is_passed_through):
            found.append(path)
    return found


def hidden_services_in(output: str, sandbox: Sandbox) -> dict[str, str]:
    """Returns the entries of `allowed_hosts` for the local ports that a command missed, each with the cause.

    Such a connection never comes to the proxy, so only the command can tell of it.
    """
    lines = (line for line in output.splitlines() if _REFUSED.search(line) or _NOT_FOUND.search(line))
    ports = {int(port) for line in lines for port in _LOOPBACK_PORT.findall(line)}
    if sys.platform != "darwin":
        ports = ports and ports & listening_ports()
    elif not _FORBIDDEN_CONNECTION.search(output) or opens_every_local_port(sandbox.network.named):
        return {}
    elif not (ports := {port for port in ports if port < FIRST_CHOSEN_PORT}):
        return {EVERY_LOCAL_PORT: NO_OWN_LOOPBACK}
    services = (Destination("127.0.0.1", port) for port in sorted(ports))
    return {each.pattern: OWN_SERVICE for each in services if not each.is_named_in(sandbox.network.all_named)}
