"""The hooks by which a kind of trigger takes part in saving, and works in the background."""

from collections.abc import Callable
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.context import Context
from app.core.definition import Definition
from app.core.triggers import Trigger
from app.store.tables import Automation


class TriggerKind:
    """A subclass overrides the hooks that it needs, and starts runs with `event_queue.enqueue`."""

    def validated(self, ctx: Context, trigger: Trigger) -> Trigger:
        """Returns the trigger with its defaults, or raises Invalid. It gets the triggers of every kind."""
        return trigger

    def on_save(
        self, tx: Session, automation: Automation, before: Definition | None, *, now: datetime
    ) -> bool:
        """Runs in the transaction that saves any automation. Return True to have `start` called after it."""
        return False

    def on_delete(self, tx: Session, automation: Automation, *, now: datetime, zone: ZoneInfo) -> None:
        """Runs in the transaction that deletes any automation."""

    def start(self, ctx: Context, automation_id: int) -> None:
        """Starts watching for a trigger that was just saved."""

    def background_task(self, ctx: Context) -> Callable[[], float] | None:
        """Returns a function for the server to call repeatedly, or None.

        The function returns the seconds until its next call. Any edit has it called sooner.
        """
        return None
