"""Saves the user's edits to the notes that an automation keeps from run to run."""

from app.context import Context
from app.core.limits import KIB, NOTES_BYTES
from app.core.problems import Conflict, Invalid
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.store import automations


def save(ctx: Context, automation_id: int, notes: str, *, replacing: str | None = None) -> None:
    """Saves the notes. With `replacing`, it refuses if the stored notes no longer have that text."""
    notes = Mask(ctx.secrets()).apply(storable(notes))
    if (size := len(notes.encode())) > NOTES_BYTES:
        raise Invalid(
            f"The notes take {size:,} bytes, and the limit is {NOTES_BYTES // KIB} KiB. Shorten them.",
            field="notes",
        )
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        if replacing is not None and replacing.splitlines() != automation.notes.splitlines():
            raise Conflict(
                "A run or another tab changed the notes while you were editing, so yours are not saved yet."
            )
        automation.notes = notes
