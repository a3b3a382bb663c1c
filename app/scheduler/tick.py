"""One pass of the scheduler, which `loop.py` repeats."""

import logging
from datetime import datetime

from app.automations.triggers import schedule
from app.context import Context
from app.core.problems import Problem
from app.core.schedule.wake_detector import WakeDetector
from app.runs import queue
from app.runs.executor import Executor
from app.scheduler.clock_watch import ClockWatch

# Sleep and clock jumps wake no timer, so never go longer than this without looking.
LONGEST_SLEEP_SECONDS = 10.0
RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Ticker:
    def __init__(self, ctx: Context, executor: Executor) -> None:
        self._ctx = ctx
        self._executor = executor
        self._wake_detector = WakeDetector()
        self._clock_watch = ClockWatch(ctx)
        self._zone: str | None = None
        self._zone_seen_at = -LONGEST_SLEEP_SECONDS

    def tick(self) -> float:
        """Records due slots and starts waiting runs. Returns the seconds until the next tick."""
        clock, heartbeat = self._ctx.clock, self._ctx.heartbeat
        now, awake = clock.now(), clock.awake()
        try:
            seconds, heartbeat.failure = self._tick(now, awake), self._ctx.journal.trouble
        except Exception as error:
            if not isinstance(error, Problem):
                log.exception("The scheduler failed.")
            seconds, heartbeat.failure = RETRY_SECONDS, f"The scheduler cannot work. {error}"
        heartbeat.last_beat = clock.awake()
        # Counted from the tick's start, so that a sleep in the middle of it is noticed too.
        self._wake_detector.expect_back(now=now, within=heartbeat.last_beat - awake + seconds)
        return seconds

    def _tick(self, now: datetime, awake: float) -> float:
        ctx, clock = self._ctx, self._ctx.clock
        self._clock_watch.look(now)
        until_stable = self._wake_detector.seconds_until_stable(now=now, awake=awake)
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

    def _check_zone(self) -> None:
        clock = self._ctx.clock
        if clock.awake() - self._zone_seen_at >= LONGEST_SLEEP_SECONDS / 2:
            clock.reload_zone()
            self._zone_seen_at = clock.awake()
        if (zone := clock.zone().key) != self._zone:
            schedule.move_to_current_zone(self._ctx)
            self._zone = zone
