"""What a kind of trigger can do when an automation is saved, and in the background."""

from collections.abc import Callable
from datetime import datetime

from sqlmodel import Session

from app.context import Context
from app.core.definition import Definition
from app.core.triggers import Trigger
from app.store.tables import Automation


class TriggerKind:
    """A kind overrides what it needs. To start a run, it calls `event_queue.enqueue`."""

    def validated(self, ctx: Context, trigger: Trigger) -> Trigger:
        """Fill in what was left open, or raise Invalid. It is called with the triggers of every kind."""
        return trigger

    def on_save(
        self, tx: Session, automation: Automation, before: Definition | None, *, now: datetime
    ) -> bool:
        """Called in the transaction that saves any automation. True has `start` called after it."""
        return False

    def start(self, ctx: Context, automation_id: int) -> None:
        """Begin to watch for a trigger that was just saved."""

    def background_task(self, ctx: Context) -> Callable[[], float] | None:
        """A function that the server calls again after the seconds that it returns, and after any edit."""
        return None
