"""What an agent is launched with: its settings, its plugins, and Dawnrun's own tools for the run."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256

from sqlmodel import Session

from app.agents.launch import Launch
from app.agents.run_tools import NOTES_FILE, QUIET_FILE, run_tools_server
from app.core.definition import SCRIPT_AGENT
from app.core.limits import KIB, NOTES_BYTES
from app.core.permissions.actions import Permission
from app.core.runs.statuses import TurnCause
from app.runs.execution import network
from app.runs.execution.agent import assistant_tools, label_choice, plugins
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.store import automations
from app.store.tables import Run
from app.system.data_folder import write_private


@contextmanager
def launch_for(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[Launch]:
    """On the way out, keeps the notes that the agent left."""
    definition, folder = turn.definition, turn.folder
    notes = folder.scratch / NOTES_FILE
    saved_before_a_kill = _notes_left(turn) if turn.row.wait else None
    # A gate or setup command may have left a link here, which must not be written through.
    notes.unlink(missing_ok=True)
    with notes.open("x", encoding="utf-8") as file:
        file.write(saved_before_a_kill or (turn.automation.notes if turn.automation else ""))
    folder.agent_state.mkdir(exist_ok=True)
    servers, skills = ((), ()) if definition.agent == SCRIPT_AGENT else plugins.load_for_run(turn, directory)
    # Under `full` an agent would not ask, and the policy would never hear of its actions.
    must_ask = definition.permission is Permission.FULL and turn.walls.policy.restricts_actions
    with ExitStack() as afterwards:
        afterwards.callback(_keep_notes, turn)
        afterwards.enter_context(label_choice.offered(turn))
        sandbox, github = directory.sandbox, None
        if sandbox and definition.permission is Permission.READ_ONLY and definition.agent != SCRIPT_AGENT:
            # It has nothing to install, and a registry would take whatever it had read.
            sandbox = replace(sandbox, network=network.rules_for(turn, with_registries=False))
        if definition.reads_github and definition.agent != SCRIPT_AGENT:
            # It loads GitHub's client, so only a run that has the tool imports it.
            from app.runs.execution.agent import github_tool

            github = afterwards.enter_context(github_tool.serving(turn))
            sandbox = sandbox and replace(sandbox, writable=(*sandbox.writable, github.parent))
        own_tools = (
            afterwards.enter_context(assistant_tools.tools_for(turn))
            if turn.run.is_assistant
            else run_tools_server(folder.scratch, github=github, reviewing=turn.row.cause is TurnCause.REVIEW)
        )
        yield Launch(
            cwd=directory.cwd,
            scratch=folder.scratch,
            state=folder.agent_state,
            processes=turn.control.processes,
            environment=turn.environment | {"DAWNRUN_NOTES_FILE": str(notes)},
            sandbox=sandbox,
            permission=Permission.EDIT if must_ask else definition.permission,
            needs_no_judging=_needs_no_judging(turn, has_mcp_servers=bool(servers)),
            model=definition.model,
            mode=None if must_ask else definition.mode,
            mcp_servers=(own_tools, *servers),
            skills=skills,
            workspace_instructions=definition.workspace_instructions,
            workspace_hooks=definition.loads_workspace_hooks,
            clock=turn.ctx.clock,
            mask=partial(_hide_tokens, turn, set()),
        )


def _hide_tokens(turn: LiveTurn, known: set[str], tokens: Iterable[str]) -> None:
    """Masks the agent's tokens in the record, and leaves them where the change's tracker looks."""
    known.update(tokens)
    if known:
        turn.transcript.also_mask(known)
        turn.folder.snapshots.mkdir(exist_ok=True)
        write_private(turn.folder.sign_in_tokens, json.dumps({"tokens": sorted(known)}))


def _needs_no_judging(turn: LiveTurn, *, has_mcp_servers: bool) -> bool:
    """The sandbox cannot apply a policy, or keep a read-only run from a server's tools."""
    level = turn.definition.permission
    is_contained = level is Permission.AUTO or (level is Permission.READ_ONLY and not has_mcp_servers)
    return turn.definition.is_sandboxed and is_contained and not turn.walls.policy.restricts_actions


def notes_digest(notes: str) -> str | None:
    return sha256(notes.encode()).hexdigest() if notes else None


def declared_nothing_to_report(turn: LiveTurn) -> bool:
    """In the turn that has just ended: asking takes the declaration away."""
    with suppress(OSError):
        (turn.folder.scratch / QUIET_FILE).unlink()
        return True
    return False


def _keep_notes(turn: LiveTurn) -> None:
    left, before = _notes_left(turn), turn.automation
    if left is None or before is None or left == before.notes:
        return
    if len(left.encode()) > NOTES_BYTES:
        turn.transcript.notice(
            f"The notes were not saved: they are past the limit of {NOTES_BYTES // KIB} KiB."
        )
        return

    def save_unless_edited(tx: Session, row: Run) -> bool:
        automation = automations.get(tx, before.id)
        if unedited := notes_digest(automation.notes) == row.notes_digest:
            automation.notes = turn.transcript.clean(left)
            row.notes_digest = notes_digest(automation.notes)
        return unedited

    if not turn.write(save_unless_edited):
        turn.transcript.notice(
            f"The notes were changed after this run had read them, so those stand. The agent's were:\n{left}"
        )


def _notes_left(turn: LiveTurn) -> str | None:
    # The agent could have made it a link to a file that is hidden from it, or a pipe.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(turn.folder.scratch / NOTES_FILE, flags), "rb") as file:
        return (file.read(NOTES_BYTES + 1) or b"").decode(errors="replace")
    return None
