"""Ends the runs that have waited past their limit, as when the machine slept or their host stayed away."""

from sqlmodel import Session

from app.context import Context
from app.core.runs.statuses import Outage, RunFailed, WaitingFor
from app.runs.steps import record
from app.store import runs, waits
from app.store.tables import Postponement


def end_overdue_runs(ctx: Context) -> None:
    now = ctx.clock.now()

    def overdue(tx: Session) -> list[Postponement]:
        return [each for each in waits.pending(tx) if each.wait.give_up_at <= now]

    # There are usually none, so check before taking the write lock.
    with ctx.db.read() as tx:
        if not overdue(tx):
            return
    with ctx.db.write() as tx:
        for each in overdue(tx):
            reason, message = each.wait.reason, each.wait.message
            is_outage = each.wait.waiting_for is WaitingFor.NETWORK
            ending = Outage(message, reason) if is_outage else RunFailed(reason, message)
            record.conclude(tx, runs.get(tx, each.run_id), ending, now=now, zone=ctx.clock.zone())
