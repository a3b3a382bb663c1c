"""Records the labels and assignments that Dawnrun makes, so that polling starts no run for them."""

from datetime import timedelta

from sqlmodel import col, delete, select

from app.context import Context
from app.github.own_activity import OwnChange
from app.store.tables import OwnChangeNote

# A note is needed until polling has passed it, and polling may stand still for as long as all is paused.
KEPT = timedelta(days=365)


def save(ctx: Context, change: OwnChange) -> None:
    note = OwnChangeNote(
        repository=change.repository.lower(), at=change.at, change=change.model_dump(mode="json")
    )
    with ctx.db.write() as tx:
        tx.exec(delete(OwnChangeNote).where(col(OwnChangeNote.at) < change.at - KEPT))
        tx.add(note)


def load(ctx: Context, repository: str) -> list[OwnChange]:
    with ctx.db.read() as tx:
        notes = tx.exec(select(OwnChangeNote.change).where(OwnChangeNote.repository == repository.lower()))
        return [OwnChange.model_validate(note) for note in notes]
