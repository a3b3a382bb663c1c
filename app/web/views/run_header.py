"""What every tab of a run shows above its own content."""

from functools import partial
from typing import Any

from sqlmodel import Session

from app.core.permissions.refusals import once_allowed
from app.outbox import overview
from app.runs import approvals
from app.store import changes, events, runs
from app.store.inbox import findings
from app.store.tables import CloudTask


def run_header(tx: Session, run_id: int) -> dict[str, Any]:
    return {
        "run": (run := runs.get(tx, run_id)),
        "offers": (offers := approvals.offers(tx, run)),
        # An edit of the automation can allow a refusal too.
        "as_of_now": partial(once_allowed, allowed=[each.refusal for each in offers if each.is_allowed_now]),
        "change": changes.outline(tx, run_id),
        "findings": findings.count_of_run(tx, run_id),
        "task": tx.get(CloudTask, run_id),
        "event": events.event_of(tx, run_id),
        "approvals": [each.approval for each in approvals.waiting(tx) if each.approval.run_id == run_id],
        "outbox": overview.of_run(tx, run),
    }
