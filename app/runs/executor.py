"""Executes turns, each in its own thread. The server and the workers differ only in where ids come from."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import RunEnded
from app.runs import pipeline, queue
from app.runs.execution.control import stopped
from app.runs.execution.live import LiveTurn
from app.runs.execution.seats import Seats
from app.store import runs
from app.store.signals import STOP_REQUESTED

GOODBYE_SECONDS = 15
# A stop request is signalled. Looking now and then covers a signal that was lost between machines.
LOOK_SECONDS = 5.0

log = logging.getLogger(__name__)


class Executor:
    def __init__(self, ctx: Context, *, on_free: Callable[[], None] = lambda: None) -> None:
        self._ctx = ctx
        self.seats = Seats(lambda: ctx.settings.max_parallel_runs, on_free=on_free)
        self._starting = threading.RLock()
        self._threads: dict[int, threading.Thread] = {}
        self._turns: dict[int, LiveTurn] = {}
        self._ending: RunEnded | None = None
        self._woken = threading.Event()
        threading.Thread(target=self._pass_on_stop_requests, daemon=True).start()

    def start_waiting(self, *, attended_only: bool = False) -> None:
        """Starts what waits for this machine, as far as there are seats."""
        with self._starting:
            if self.seats.free > 0 and not self._ending:
                for run_id in queue.waiting(self._ctx, limit=self.seats.free, attended_only=attended_only):
                    self.start(run_id)

    def start(self, run_id: int) -> bool:
        """Returns False if there is no seat for the run, or it has no turn that waits for this process."""
        with self._starting:
            if self.seats.free <= 0 or run_id in self._threads or not self._take(run_id):
                return False
            self.seats.take(run_id)
            thread = self._threads[run_id] = threading.Thread(
                target=self._execute, args=[run_id], daemon=True
            )
            thread.start()
        return True

    def close(self, why: RunEnded) -> None:
        """Starts no more runs, and ends those under way. None of this needs the database."""
        self._ending, deadline = why, time.monotonic() + GOODBYE_SECONDS
        self._woken.set()
        for turn in list(self._turns.values()):
            turn.control.interrupt(why)
        # One that is just being taken should be recorded too.
        if self._starting.acquire(timeout=LOOK_SECONDS):
            self._starting.release()
        for thread in list(self._threads.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _take(self, run_id: int) -> bool:
        if self._ending or not (turn := queue.take(self._ctx, run_id, self.seats)):
            return False
        self._turns[run_id] = turn
        # `close` may have come, or a stop, while it was being taken.
        if self._ending:
            turn.control.interrupt(self._ending)
        self._woken.set()
        return True

    def _execute(self, run_id: int) -> None:
        """Takes the run's turn, and those that follow at once, on the same seat."""
        try:
            while True:
                pipeline.execute(turn := self._turns[run_id])
                if not (turn.outcome.next_turn and self._take(run_id)):
                    break
        except Problem as problem:
            log.warning("Run %s: %s", run_id, problem)
        finally:
            with self._starting:
                del self._threads[run_id], self._turns[run_id]
                self.seats.leave(run_id)

    def _pass_on_stop_requests(self) -> None:
        with self._ctx.db.signals.calling(self._woken.set, on={STOP_REQUESTED}):
            while not self._ending:
                self._woken.wait(LOOK_SECONDS)
                self._woken.clear()
                if by_id := dict(self._turns):
                    with suppress(Problem), self._ctx.db.read() as tx:
                        for run_id in runs.told_to_stop(tx, by_id):
                            by_id[run_id].control.interrupt(stopped())
