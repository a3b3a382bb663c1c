"""Marks one run read or unread."""

from app.context import Context
from app.core.runs.inbox import Concern
from app.store import runs


def set_read(ctx: Context, run_id: int, *, read: bool) -> None:
    """A run that waits for an approval stays unread until it is answered."""
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if not run.is_active and run.automation_id:
            run.unread_since = None if read else ctx.clock.now()
            if not read and run.unread_for is Concern.FINDINGS:
                # Its findings may have left the Inbox, so it needs a row of its own.
                run.unread_for = None
