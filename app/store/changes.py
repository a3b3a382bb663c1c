"""Reads parts of a run's change. A patch can be 50 MiB, so a page loads only a small one whole."""

from sqlalchemy import LargeBinary
from sqlalchemy.orm import class_mapper, defer
from sqlmodel import Session, func, select

from app.core.diffs.listing import PatchFile
from app.core.evidence.evidence import Evidence
from app.store.tables import Change, RunEvidence

LARGE_COLUMNS = ("patch", "applied_patch", "kept_patch", "listing")
SMALL_PATCH_BYTES = 8192


def outline(tx: Session, run_id: int) -> Change | None:
    """The change without its large columns."""
    columns = class_mapper(Change).all_orm_descriptors
    return tx.get(Change, run_id, options=[defer(columns[name]) for name in LARGE_COLUMNS])  # type: ignore[arg-type]


def files(tx: Session, run_id: int) -> tuple[PatchFile, ...]:
    return tuple(tx.exec(select(Change.listing).where(Change.run_id == run_id)).first() or ())


def part_of_patch(tx: Session, run_id: int, file: PatchFile) -> bytes:
    part = func.substr(Change.patch, file.start + 1, file.size, type_=LargeBinary)
    return bytes(tx.exec(select(part).where(Change.run_id == run_id)).one())


def patch_if_small(tx: Session, run_id: int) -> bytes:
    is_small = func.length(Change.patch) <= SMALL_PATCH_BYTES
    return tx.exec(select(Change.patch).where(Change.run_id == run_id, is_small)).first() or b""


def evidence_of(tx: Session, run_id: int) -> Evidence | None:
    return stored.evidence if (stored := tx.get(RunEvidence, run_id)) else None
