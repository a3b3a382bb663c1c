"""One pass of the scheduler, which also notices sleep, a new zone and a clock that was set back."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta

from app.automations.triggers import schedule
from app.context import Context
from app.core.problems import Problem, Unavailable
from app.runs import queue
from app.runs.executor import Executor
from app.store import findings
from app.system.data_folder import write_private

# Sleep and clock jumps wake no timer, so never go longer than this without looking.
LONGEST_SLEEP_SECONDS = 10.0
RETRY_SECONDS = 2.0
# A tick that is this late was delayed by sleep, not by a busy machine.
SLEEP_THRESHOLD = timedelta(seconds=20)
# So that no run starts during a brief wake with the lid shut.
STABLE_SECONDS = 60
# A clock that is set back by less is soon where it was, and nothing need be worked out again.
SMALL_CORRECTION = timedelta(minutes=5)

log = logging.getLogger(__name__)


class Ticker:
    def __init__(self, ctx: Context, executor: Executor) -> None:
        self._ctx = ctx
        self._executor = executor
        self._next_tick_by: datetime | None = None
        self._stable_at = 0.0
        # From a file, since the clock may also be set back while Dawnrun is off.
        self._time_seen: datetime | None = None
        with suppress(OSError, ValueError):
            self._time_seen = datetime.fromisoformat(ctx.folder.last_seen_time.read_text())
        self._zone: str | None = None
        self._zone_seen_at = -LONGEST_SLEEP_SECONDS

    def tick(self) -> float:
        """Records due slots and starts waiting runs. Returns the seconds until the next tick."""
        clock, heartbeat = self._ctx.clock, self._ctx.heartbeat
        now, awake = clock.now(), clock.awake()
        if self._next_tick_by and now - self._next_tick_by > SLEEP_THRESHOLD:
            self._stable_at = awake + STABLE_SECONDS
        try:
            seconds, heartbeat.failure = self._tick(now, awake), self._ctx.journal.trouble
        except Exception as error:
            if not isinstance(error, Problem):
                log.exception("The scheduler failed.")
            seconds, heartbeat.failure = RETRY_SECONDS, f"The scheduler cannot work. {error}"
        heartbeat.last_beat = clock.awake()
        # Counted from the tick's start, so that a sleep in the middle of it is noticed too.
        self._next_tick_by = now + timedelta(seconds=heartbeat.last_beat - awake + seconds)
        return seconds

    def _tick(self, now: datetime, awake: float) -> float:
        ctx, clock = self._ctx, self._ctx.clock
        self._check_clock(now)
        until_stable = max(self._stable_at - awake, 0)
        ctx.heartbeat.just_woke = until_stable > 0
        if until_stable:
            self._executor.start_waiting(attended_only=True)
            return min(until_stable, LONGEST_SLEEP_SECONDS)

        self._check_zone()
        # First, so that a run which still waits makes room for its automation's next slot.
        queue.end_overdue(ctx)
        due = schedule.next_due_time(ctx)
        if due and due <= now:
            schedule.claim_due(ctx)
            due = schedule.next_due_time(ctx)
        self._executor.start_waiting()
        until_due = (due - clock.now()).total_seconds() if due else LONGEST_SLEEP_SECONDS
        return min(max(until_due, 0), LONGEST_SLEEP_SECONDS)

    def _check_clock(self, now: datetime) -> None:
        ctx, seen = self._ctx, self._time_seen
        if seen and abs(now - seen) < SMALL_CORRECTION:
            return
        if seen and now < seen:
            schedule.follow_corrected_clock(ctx)
            with ctx.db.write() as tx:
                findings.set_back(tx, reached=seen + SMALL_CORRECTION, now=now)
        self._time_seen = now
        # A full disk is reported by what cannot do without it.
        with suppress(Unavailable):
            write_private(ctx.folder.last_seen_time, now.isoformat())

    def _check_zone(self) -> None:
        clock = self._ctx.clock
        if clock.awake() - self._zone_seen_at >= LONGEST_SLEEP_SECONDS / 2:
            clock.reload_zone()
            self._zone_seen_at = clock.awake()
        if (zone := clock.zone().key) != self._zone:
            schedule.move_to_current_zone(self._ctx)
            self._zone = zone
