"""Read and unread."""

from sqlmodel import col, update

from app.context import Context
from app.store import runs
from app.store.history import IS_UNREAD
from app.store.tables import Run


def set_read(ctx: Context, run_id: int, *, read: bool) -> None:
    """A run that waits for an approval stays unread until it is answered."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if not run.is_active and run.automation_id:
            run.unread_since = None if read else ctx.clock.now()


def set_all_read(ctx: Context) -> None:
    with ctx.db.write() as tx:
        tx.exec(update(Run).where(IS_UNREAD, col(Run.finished_at).is_not(None)).values(unread_since=None))
