"""Executes turns, each in its own thread, in the server or in a worker."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial

from app.background import Background
from app.context import Context
from app.core.problems import Problem
from app.core.runs.statuses import RunEnded
from app.runs import pipeline, queue
from app.runs.execution.control import Seats, stopped
from app.runs.execution.live import LiveTurn
from app.store import runs
from app.store.signals import QUEUE, STOP_REQUESTED

GOODBYE_SECONDS = 15
# More than there are seats, since other workers of the host may take some first.
CANDIDATES = 1000
# A stop request is signalled. Looking now and then covers a signal that was lost between machines.
LOOK_SECONDS = 5.0

log = logging.getLogger(__name__)


class Executor:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        on_free = partial(ctx.db.signals.send, {QUEUE})
        self.seats = Seats(lambda: ctx.settings.max_parallel_runs, on_free=on_free)
        self._starting = threading.RLock()
        self._threads: dict[int, threading.Thread] = {}
        self._turns: dict[int, LiveTurn] = {}
        self._ending: RunEnded | None = None
        self._background = Background(ctx.db.signals)
        self._background.repeat(self._pass_on_stop_requests, {STOP_REQUESTED})

    def start_waiting(self, *, attended_only: bool = False) -> None:
        """Starts what waits for this machine, as far as there are seats."""
        with self._starting:
            if self.seats.free <= 0 or self._ending:
                return
            for run_id in queue.waiting(self._ctx, limit=CANDIDATES, attended_only=attended_only):
                if self.seats.free > 0 and run_id not in self._threads and self._take(run_id):
                    self.seats.take(run_id)
                    self._threads[run_id] = threading.Thread(target=self._execute, args=[run_id], daemon=True)
                    self._threads[run_id].start()

    def close(self, why: RunEnded) -> None:
        """Starts no more runs, and ends those under way. None of this needs the database."""
        self._ending, deadline = why, time.monotonic() + GOODBYE_SECONDS
        self._background.close()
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
        self._ctx.db.signals.send({STOP_REQUESTED})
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

    def _pass_on_stop_requests(self) -> float:
        if by_id := dict(self._turns):
            with suppress(Problem), self._ctx.db.read() as tx:
                for run_id in runs.told_to_stop(tx, by_id):
                    by_id[run_id].control.interrupt(stopped())
        return LOOK_SECONDS
