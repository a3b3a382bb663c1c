"""Carries out runs on this machine, each in a thread of its own, up to the cap."""

import threading
from collections.abc import Callable

from app.context import Context
from app.maintenance import recovery
from app.runs import pipeline, queue
from app.runs.execution.live import LiveRun

GOODBYE_SECONDS = 15


class LocalHost:
    def __init__(self, ctx: Context, *, on_free: Callable[[], None]) -> None:
        self._ctx = ctx
        self._on_free = on_free
        self._lock = threading.Lock()
        self._live: dict[LiveRun, threading.Thread] = {}
        self._closed = False

    def start_waiting(self, *, attended_only: bool = False) -> None:
        with self._lock:
            free = self._ctx.settings.max_parallel_runs - len(self._live)
            if self._closed or free <= 0:
                return
            for run_id in queue.waiting(self._ctx, limit=free, attended_only=attended_only):
                if run := queue.take(self._ctx, run_id):
                    self._live[run] = threading.Thread(target=self._execute, args=(run,), daemon=True)
                    self._live[run].start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            live = self._live.copy()
        for run in live:
            run.interrupt(recovery.interrupted())
        for thread in live.values():
            thread.join(GOODBYE_SECONDS)

    def _execute(self, run: LiveRun) -> None:
        try:
            pipeline.execute(run)
        finally:
            with self._lock:
                del self._live[run]
            self._on_free()
