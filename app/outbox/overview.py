"""What the outbox has not delivered, for the Inbox and for a run's page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlmodel import Session, col, select

from app.core.preferences import AlertKind
from app.core.runs.statuses import Cause, Status
from app.outbox import alert_delivery, alerting, github_writes
from app.store import preferences
from app.store.tables import Alert, Automation, QueuedWrite, Run, WriteState


class NamedWrite(NamedTuple):
    write: QueuedWrite
    automation_name: str


@dataclass(frozen=True)
class Outbox:
    """The writes and alerts that have not got through, oldest first."""

    refused: list[NamedWrite]
    # Empty while GitHub takes each write as it comes.
    held_up: list[NamedWrite]
    alerts: list[Alert]

    def __len__(self) -> int:
        """Counts its rows in the Inbox: one for each run with a refusal, and one for each other list."""
        return len({each.write.run_id for each in self.refused}) + bool(self.held_up) + bool(self.alerts)


@dataclass(frozen=True)
class RunOutbox:
    writes: Sequence[QueuedWrite]
    alerts: Sequence[Alert]
    # Its failure would have sent an alert, had the user not started it.
    was_spared_an_alert: bool

    def explains(self, message: str) -> bool:
        """Returns whether a refused write already says what the run's message does."""
        refusals = (each.failure for each in self.writes if each.state is WriteState.REFUSED)
        return any(refusal in message for refusal in refusals if refusal)


def read(tx: Session) -> Outbox:
    named = select(QueuedWrite, Automation.name).select_from(QueuedWrite).join(Run).join(Automation)
    rows = tx.exec(named.where(github_writes.IS_UNDELIVERED).order_by(col(QueuedWrite.id)))
    writes = [NamedWrite(*row) for row in rows]
    waiting = [each for each in writes if each.write.state is WriteState.WAITING]
    return Outbox(
        refused=[each for each in writes if each.write.state is WriteState.REFUSED],
        held_up=waiting if any(each.write.failure for each in waiting) else [],
        alerts=list({alert.id: alert for _, alert in alert_delivery.undelivered(tx)}.values()),
    )


def of_run(tx: Session, run: Run) -> RunOutbox:
    is_spared = run.status is Status.FAILED and run.cause is Cause.MANUAL and run.automation_id is not None
    return RunOutbox(
        github_writes.undelivered_of(tx, run.id),
        alerting.failed_deliveries(tx, run_id=run.id),
        was_spared_an_alert=is_spared and _alerts_on_failure(tx),
    )


def _alerts_on_failure(tx: Session) -> bool:
    chosen = preferences.read(tx)
    return bool(chosen.alert_addresses) and AlertKind.FAILURE in chosen.alert_on
