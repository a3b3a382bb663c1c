"""The tables. A change here needs a migration; a test compares the two."""

from app.store.tables.automations import (
    Automation,
    GroupSettings,
    PluginCopy,
    PluginSource,
    Preference,
    read_definition,
)
from app.store.tables.events import QueuedEvent, WebhookDelivery, WebhookSecret
from app.store.tables.findings import Bookmark, Finding, FindingMention, Fixer, Undo
from app.store.tables.github import CloudLink, CloudTask, OwnChangeNote, Watch
from app.store.tables.hosts import Receipt, RemoteCall, Worker
from app.store.tables.ledgers import Activity, Alert, Spending
from app.store.tables.outbox import AlertDelivery, QueuedWrite, WriteState
from app.store.tables.review import LastingBranch, ReviewComment
from app.store.tables.runs import (
    TURN_IS_OPEN,
    Answer,
    Approval,
    Change,
    ChangeState,
    OngoingOutage,
    Run,
    RunEvidence,
    SessionEvent,
    Turn,
)
