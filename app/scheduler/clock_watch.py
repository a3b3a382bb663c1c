"""Notices that the machine's clock was set back, also while Dawnrun was off."""

from contextlib import suppress
from datetime import datetime, timedelta

from app.automations.triggers import schedule
from app.context import Context
from app.core.problems import Unavailable
from app.store import findings
from app.system.data_folder import write_private

# A clock that is set back by less is soon where it was, and nothing need be worked out again.
SMALL_CORRECTION = timedelta(minutes=5)


class ClockWatch:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._file = ctx, ctx.folder.last_seen_time
        self._seen: datetime | None = None
        with suppress(OSError, ValueError):
            self._seen = datetime.fromisoformat(self._file.read_text())

    def look(self, now: datetime) -> None:
        if self._seen and abs(now - self._seen) < SMALL_CORRECTION:
            return
        if self._seen and now < self._seen:
            schedule.follow_corrected_clock(self._ctx)
            with self._ctx.db.write() as tx:
                findings.set_back(tx, reached=self._seen + SMALL_CORRECTION, now=now)
        self._seen = now
        # A full disk is reported by what cannot do without it.
        with suppress(Unavailable):
            write_private(self._file, now.isoformat())
