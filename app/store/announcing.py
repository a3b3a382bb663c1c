"""Derives a transaction's signal topics from the rows that it wrote, so that use cases need not send them."""

from collections.abc import Iterator

from sqlalchemy import event, orm
from sqlmodel import Session

from app.core.runs.statuses import Status
from app.store import signals, tables

# A change to any other column of a run concerns only that run's own page.
LISTED_COLUMNS = (
    "unread_since",
    "checked",
    "evidence",
    "message",
    "summary",
    "warnings",
    "waiting_for",
    "executor",
)
TOPICS_OF_TABLE: dict[type, tuple[str, ...]] = {
    tables.Run: (signals.RUNS,),
    tables.Change: (signals.RUNS,),
    tables.Approval: (signals.RUNS,),
    tables.CloudTask: (signals.RUNS, signals.GITHUB_TASKS),
    tables.Worker: (signals.RUNS, signals.QUEUE),
    tables.Automation: (signals.AUTOMATIONS,),
    tables.PluginSource: (signals.AUTOMATIONS,),
    tables.PluginCopy: (signals.AUTOMATIONS,),
    tables.CloudLink: (signals.AUTOMATIONS,),
    tables.Watch: (signals.AUTOMATIONS,),
    tables.QueuedEvent: (signals.AUTOMATIONS, signals.EVENTS),
    tables.Alert: (signals.ALERTS,),
    tables.AlertDelivery: (signals.ALERTS,),
    tables.QueuedWrite: (signals.RUNS, signals.WRITES),
    tables.RemoteCall: (signals.REMOTE_CALLS,),
    tables.Preference: (signals.PREFERENCES,),
}


class AnnouncingSession(Session):
    pass


@event.listens_for(AnnouncingSession, "after_flush")
def _after_flush(tx: Session, _context: object) -> None:
    for row in (*tx.new, *tx.deleted):
        signals.announce(tx, *_topics_of(row, is_update=False))
    for row in filter(tx.is_modified, tx.dirty):
        signals.announce(tx, *_topics_of(row, is_update=True))


def _topics_of(row: object, *, is_update: bool) -> Iterator[str]:
    def changed(*columns: str) -> bool:
        return not is_update or any(orm.attributes.get_history(row, name).has_changes() for name in columns)

    match row:
        case tables.Run():
            yield signals.run_topic(row.id)
            if is_update and changed("stop_requested"):
                yield signals.STOP_REQUESTED
            if not is_update:
                yield signals.QUEUE
            if not changed(*LISTED_COLUMNS):
                return
        case tables.Turn(status=Status.PENDING):
            yield signals.QUEUE
        case tables.Approval():
            yield signals.control_topic(row.run_id)
        case tables.SessionEvent():
            yield signals.session_topic(row.run_id)
        case tables.Watch() if not changed("problem"):
            return
        case tables.Automation():
            yield from signals.topics_of_automations([row.id])
    yield from TOPICS_OF_TABLE.get(type(row), ())
    yield from signals.topics_of_automations([getattr(row, "automation_id", None)])
    if run_id := getattr(row, "run_id", None):
        yield signals.run_topic(run_id)


@event.listens_for(AnnouncingSession, "do_orm_execute")
def _before_statement(statement: orm.ORMExecuteState) -> None:
    is_write = statement.is_update or statement.is_delete
    if is_write and statement.bind_mapper and not statement.execution_options.get("announced"):
        topics = TOPICS_OF_TABLE.get(statement.bind_mapper.class_, ())
        signals.announce(statement.session, *topics, *([signals.EVERY_RUN] if signals.RUNS in topics else []))
