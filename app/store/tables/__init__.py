"""The tables. A change here needs a migration; a test compares the two."""

from app.store.tables.automations import Automation, PluginCopy, PluginSource, Preference, read_definition
from app.store.tables.github import Arrival, CloudLink, CloudTask, OwnChangeNote, Watch
from app.store.tables.hosts import Receipt, RemoteCall, Worker
from app.store.tables.ledgers import Activity, Alert, Spending
from app.store.tables.runs import Answer, Approval, Change, ChangeState, Run, SessionEvent

__all__ = [
    "Activity",
    "Alert",
    "Answer",
    "Approval",
    "Arrival",
    "Automation",
    "Change",
    "ChangeState",
    "CloudLink",
    "CloudTask",
    "OwnChangeNote",
    "PluginCopy",
    "PluginSource",
    "Preference",
    "Receipt",
    "RemoteCall",
    "Run",
    "SessionEvent",
    "Spending",
    "Watch",
    "Worker",
    "read_definition",
]
