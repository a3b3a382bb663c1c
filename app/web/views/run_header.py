"""What every tab of a run shows above its own content."""

from typing import Any

from sqlmodel import Session

from app.outbox import overview
from app.runs import approvals
from app.store import events, runs
from app.store.inbox import findings
from app.store.tables import Change, CloudTask


def run_header(tx: Session, run_id: int) -> dict[str, Any]:
    return {
        "run": (run := runs.get(tx, run_id)),
        "offers": approvals.offers(tx, run),
        "change": tx.get(Change, run_id),
        "findings": findings.count_of_run(tx, run_id),
        "task": tx.get(CloudTask, run_id),
        "event": events.event_of(tx, run_id),
        "approvals": [each.approval for each in approvals.waiting(tx) if each.approval.run_id == run_id],
        "outbox": overview.of_run(tx, run),
    }
