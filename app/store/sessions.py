"""Reads a session's events as a list or as blocks, and cuts the middle out of one that is too long."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import bindparam
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, delete, func, select

from app.core.limits import KIB, MIB, SESSION_BYTES
from app.store.pages import Listing, page_of
from app.store.tables import SessionEvent

EVENT_CHARACTERS = 64 * KIB
WINDOW_BYTES = 128 * KIB
FOLLOWED_PIECES = 32

_NEXT_PIECES = (
    select_columns(*(getattr(SessionEvent, name) for name in ("position", "block", "kind", "text", "data")))
    .where(col(SessionEvent.run_id) == bindparam("run_id"), col(SessionEvent.position) > bindparam("after"))
    .order_by(col(SessionEvent.position))
    .limit(FOLLOWED_PIECES)
)


@dataclass(frozen=True)
class Block:
    id: int
    kind: str
    text: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Window:
    blocks: list[Block]
    end: int
    # Where the window before this one ends, if anything was left out.
    earlier: int | None
    # Where the one after it ends, if this is not the last.
    later: int | None

    first_end = WINDOW_BYTES


def end_of(tx: Session, run_id: int, *, until: int | None = None) -> int:
    last = select(func.max(SessionEvent.position)).where(SessionEvent.run_id == run_id)
    return tx.exec(last if until is None else last.where(SessionEvent.position <= until)).one() or 0


def last(tx: Session, run_id: int) -> SessionEvent | None:
    return tx.get(SessionEvent, (run_id, end_of(tx, run_id)))


def events(tx: Session, run_id: int, *, cursor: int | None, limit: int) -> Listing[SessionEvent]:
    after = select(SessionEvent).where(SessionEvent.run_id == run_id, SessionEvent.position > (cursor or 0))
    rows = tx.exec(after.order_by(col(SessionEvent.position)).limit(limit + 1)).all()
    return page_of(rows, limit, lambda event: event.position)


def window(tx: Session, run_id: int, *, after: int = 0, until: int | None = None) -> Window:
    """Returns the blocks that changed between two positions, limited to the last `WINDOW_BYTES`."""
    end = end_of(tx, run_id, until=until)
    start = max(after, end - WINDOW_BYTES)
    earlier = end_of(tx, run_id, until=start) if start > after else 0
    following = select(func.min(SessionEvent.position)).where(
        SessionEvent.run_id == run_id, SessionEvent.position > end
    )
    # The next event may be far off: past the cut, or larger than a window.
    later = None if until is None else tx.exec(following).one()
    blocks = _blocks(tx, run_id, after=start, until=end, is_last=later is None)
    return Window(blocks, end, earlier if earlier > after else None, later and later + WINDOW_BYTES - 1)


def window_after(tx: Session, run_id: int, last: Window) -> Window:
    """Returns what changed since `last`. Pieces that continue it are read without their whole blocks."""
    pieces = tx.connection().execute(_NEXT_PIECES, {"run_id": run_id, "after": last.end}).all()
    if not pieces:
        return last
    known, changed = {block.id: block for block in last.blocks}, dict[int, Block]()
    end = pieces[-1].position
    continues = all(piece.block > last.end or piece.block in known for piece in pieces)
    if not continues or len(pieces) == FOLLOWED_PIECES or end - last.end > WINDOW_BYTES:
        return window(tx, run_id, after=last.end)
    for _, block_id, kind, text, data in pieces:
        block = changed.get(block_id) or known.get(block_id) or Block(block_id, kind, "", {})
        changed[block_id] = Block(block_id, block.kind, block.text + text, data or block.data)
    return Window([changed[block_id] for block_id in sorted(changed)], end, None, None)


def _blocks(tx: Session, run_id: int, *, after: int, until: int, is_last: bool) -> list[Block]:
    """Returns the whole current content of each block that changed between two positions."""
    in_run = SessionEvent.run_id == run_id
    changed = select(SessionEvent.block).where(
        in_run, SessionEvent.position > after, SessionEvent.position <= until
    )
    query = (
        select(SessionEvent.block, SessionEvent.kind, SessionEvent.text, SessionEvent.data)
        .where(in_run, col(SessionEvent.block).in_(changed))
        .order_by(col(SessionEvent.block), col(SessionEvent.position))
    )
    if is_last:
        # Pieces that have been written since belong to the next window, which adds them to these.
        query = query.where(SessionEvent.position <= until)
    found = []
    for block, group in groupby(tx.exec(query), key=lambda row: row[0]):
        _, kinds, texts, data = zip(*group, strict=True)
        found.append(Block(block, kinds[0], "".join(texts), next(filter(None, reversed(data)), {})))
    return found


def cut_middle(tx: Session, run_id: int, *, end: int, limit: int = SESSION_BYTES) -> None:
    if end <= limit:
        return
    past_the_start = select(SessionEvent).where(
        SessionEvent.run_id == run_id, SessionEvent.position > limit // 2
    )
    marker = tx.exec(past_the_start.order_by(col(SessionEvent.position)).limit(1)).one()
    marker.kind, marker.block, marker.data = "cut", marker.position, None
    marker.text = f"The middle was cut here: a session keeps {limit // MIB} MiB, its start and its end."
    # An event is kept whole, and at four bytes a character it may begin well before its position.
    kept_from = end - limit // 2 + 4 * EVENT_CHARACTERS
    middle = col(SessionEvent.position).between(marker.position + 1, kept_from)
    tx.exec(delete(SessionEvent).where(col(SessionEvent.run_id) == run_id, middle))


def append(tx: Session, run_id: int, kind: str, text: str, *, at: datetime) -> None:
    """Appends text directly, for a run that has no thread to write it."""
    position = end_of(tx, run_id) + len(text.encode())
    tx.add(SessionEvent(run_id=run_id, position=position, block=position, at=at, kind=kind, text=text))
