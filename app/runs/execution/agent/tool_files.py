"""Hands a run's own tools its notes and allowed labels as files, and reads back what they leave."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from sqlmodel import Session

from app.agents.run_tools import ALLOWED_LABELS_FILE, CHOSEN_LABELS_FILE, NOTES_FILE, QUIET_FILE
from app.core.limits import KIB, NOTES_BYTES
from app.runs.execution.live import LiveTurn
from app.store import automations
from app.store.tables import Run
from app.system.untrusted_folder import UntrustedFolder


@contextmanager
def provided(turn: LiveTurn) -> Iterator[None]:
    """Writes the files for the block, and afterwards keeps the notes and the labels that were chosen."""
    scratch, labels = UntrustedFolder(turn.folder.scratch), turn.definition.github_writes.labels
    saved_before_a_kill = _notes_left(turn) if turn.row.wait else None
    notes = saved_before_a_kill or (turn.automation.notes if turn.automation else "")
    scratch.write(NOTES_FILE, notes.encode())
    scratch.remove(ALLOWED_LABELS_FILE)
    if labels and turn.run.is_active:
        scratch.write(ALLOWED_LABELS_FILE, json.dumps(labels).encode())
    try:
        yield
    finally:
        # The scratch folder does not outlast a run that is cut off and goes on later.
        with suppress(OSError):
            (scratch.root / CHOSEN_LABELS_FILE).replace(turn.folder.root / CHOSEN_LABELS_FILE)
        _keep_notes(turn)


def chosen_labels(turn: LiveTurn) -> list[str]:
    content = UntrustedFolder(turn.folder.root).read_start(CHOSEN_LABELS_FILE, length=16 * KIB)
    return (content or b"").decode(errors="replace").splitlines()


def notes_digest(notes: str) -> str | None:
    return sha256(notes.encode()).hexdigest() if notes else None


def declared_nothing_to_report(turn: LiveTurn) -> bool:
    """Returns whether the turn that has just ended declared that, and forgets the declaration."""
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
    content = UntrustedFolder(turn.folder.scratch).read_start(NOTES_FILE, length=NOTES_BYTES + 1)
    return None if content is None else content.decode(errors="replace")
