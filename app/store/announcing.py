"""Derives a transaction's signal topics from the rows that it wrote, so that use cases need not send them."""

from collections.abc import Iterator

from sqlalchemy import event, orm
from sqlmodel import Session

from app.core.runs.statuses import Status
from app.store import tables
from app.store.signals import (
    ALERTS,
    AUTOMATIONS,
    EVENTS,
    EVERY_RUN,
    GITHUB_TASKS,
    PREFERENCES,
    QUEUE,
    RUNS,
    STOP_REQUESTED,
    WRITES,
    announce,
    control_topic,
    remote_call_topic,
    run_topic,
    session_topic,
    topics_of_automations,
)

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
    tables.Run: (RUNS,),
    tables.Change: (RUNS,),
    tables.Approval: (RUNS,),
    tables.CloudTask: (RUNS, GITHUB_TASKS),
    tables.Worker: (RUNS, QUEUE),
    tables.Automation: (AUTOMATIONS,),
    tables.PluginSource: (AUTOMATIONS,),
    tables.PluginCopy: (AUTOMATIONS,),
    tables.CloudLink: (AUTOMATIONS,),
    tables.Watch: (AUTOMATIONS,),
    tables.QueuedEvent: (AUTOMATIONS, EVENTS),
    tables.Alert: (ALERTS,),
    tables.AlertDelivery: (ALERTS,),
    tables.QueuedWrite: (RUNS, WRITES),
    tables.Preference: (PREFERENCES,),
}


class AnnouncingSession(Session):
    pass


@event.listens_for(AnnouncingSession, "after_flush")
def _after_flush(tx: Session, _context: object) -> None:
    for row in (*tx.new, *tx.deleted):
        announce(tx, *_topics_of(row, is_update=False))
    for row in filter(tx.is_modified, tx.dirty):
        announce(tx, *_topics_of(row, is_update=True))


def _topics_of(row: object, *, is_update: bool) -> Iterator[str]:
    def changed(*columns: str) -> bool:
        return not is_update or any(orm.attributes.get_history(row, name).has_changes() for name in columns)

    match row:
        case tables.Run():
            yield run_topic(row.id)
            if is_update and changed("stop_requested"):
                yield STOP_REQUESTED
            if not is_update:
                yield QUEUE
            if not changed(*LISTED_COLUMNS):
                return
        case tables.Turn(status=Status.PENDING):
            yield QUEUE
        case tables.Approval():
            yield control_topic(row.run_id)
        case tables.SessionEvent():
            yield session_topic(row.run_id)
        case tables.RemoteCall():
            yield remote_call_topic(row.id)
        case tables.Watch() if not changed("problem"):
            return
        case tables.Automation():
            yield from topics_of_automations([row.id])
    yield from TOPICS_OF_TABLE.get(type(row), ())
    yield from topics_of_automations([getattr(row, "automation_id", None)])
    if run_id := getattr(row, "run_id", None):
        yield run_topic(run_id)


@event.listens_for(AnnouncingSession, "do_orm_execute")
def _before_statement(statement: orm.ORMExecuteState) -> None:
    is_write = statement.is_update or statement.is_delete
    if is_write and statement.bind_mapper and not statement.execution_options.get("announced"):
        topics = TOPICS_OF_TABLE.get(statement.bind_mapper.class_, ())
        announce(statement.session, *topics, *([EVERY_RUN] if RUNS in topics else []))
