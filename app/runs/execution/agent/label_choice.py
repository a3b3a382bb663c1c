"""Offers a run the tool for labels, and keeps what it chose until its writes are stored."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.agents.run_tools import ALLOWED_LABELS_FILE, CHOSEN_LABELS_FILE
from app.core.limits import KIB
from app.runs.execution.live import LiveTurn


@contextmanager
def offered(turn: LiveTurn) -> Iterator[None]:
    scratch, allowed = turn.folder.scratch, turn.definition.github_writes.labels
    # A setup command may have left a link here, which must not be written through.
    (scratch / ALLOWED_LABELS_FILE).unlink(missing_ok=True)
    if allowed and turn.run.is_active:
        (scratch / ALLOWED_LABELS_FILE).write_text(json.dumps(allowed))
    try:
        yield
    finally:
        # The scratch folder does not outlast a run that is cut off and goes on later.
        with suppress(OSError):
            (scratch / CHOSEN_LABELS_FILE).replace(turn.folder.root / CHOSEN_LABELS_FILE)


def chosen(turn: LiveTurn) -> list[str]:
    # The agent could have made it a link to a file that is hidden from it, or a pipe.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), os.fdopen(os.open(turn.folder.root / CHOSEN_LABELS_FILE, flags), "rb") as file:
        return (file.read(16 * KIB) or b"").decode(errors="replace").splitlines()
    return []
