"""A run while this process carries it out."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from app.context import Context
from app.core.permissions.actions import Permission
from app.core.permissions.policy import Policy
from app.core.permissions.refusals import Refusal
from app.core.problems import Problem
from app.core.secrets import secret_values
from app.core.statuses import Cause, Reason, RunEnded, RunFailed, RunStopped
from app.core.text import span
from app.runs.execution.transcript import Transcript
from app.store import runs, signals
from app.store.database import retry_while_away
from app.store.tables import Automation, Run
from app.system.folders import remove_folder
from app.system.process.ancestry import RUN_ID_VARIABLE
from app.system.process.tree import ProcessTree
from app.system.sandbox.sandbox import sandbox_status
from app.system.settings import without_settings

# A stop request is signalled; looking now and then covers a signal lost between machines.
LOOK_SECONDS = 5.0


def stopped() -> RunStopped:
    return RunStopped(Reason.STOPPED, "Stopped on request. What it had already done is not undone.")


def _no_embedded_repositories(environment: Mapping[str, str]) -> dict[str, str]:
    """A bare repository committed into a workspace could make a look-only `git log` run its config."""
    number = int(environment.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(number + 1),
        f"GIT_CONFIG_KEY_{number}": "safe.bareRepository",
        f"GIT_CONFIG_VALUE_{number}": "explicit",
    }


class LiveRun:
    def __init__(self, ctx: Context, row: Run, automation: Automation | None, *, session_end: int) -> None:
        self.ctx = ctx
        self.row = row
        self.id = row.id
        # As it was when the run began. A chat has none.
        self.automation = automation
        self.definition = row.definition
        self.follow_up_prompt = row.follow_up_prompt
        self.folder = ctx.folder.run(row.id)
        self.processes = ProcessTree()
        secrets = ctx.settings.secret_values() | secret_values(os.environ)
        self.transcript = Transcript(ctx, row, secrets, position=session_end)
        self.environment = without_settings(os.environ) | {RUN_ID_VARIABLE: str(row.id)}
        self.environment |= _no_embedded_repositories(self.environment)
        self.policy = Policy()

        # What the steps find out, for the record.
        self.answer: str | None = None
        self.nothing_to_report = False
        self.refusal: Refusal | None = None
        self.checked = False
        self.tip: str | None = None

        self.halt = threading.Event()
        self.interruption: RunEnded | None = None
        self._deadline: float | None = ctx.clock.awake() + self.definition.timeout_seconds

    @property
    def attended(self) -> bool:
        """Whether a person started it, and so may be there to answer."""
        return self.row.cause is Cause.MANUAL or self.follow_up_prompt is not None

    def interrupt(self, why: RunEnded) -> None:
        self.interruption = self.interruption or why
        self.halt.set()
        self._nudge()

    def raise_if_interrupted(self) -> None:
        if self.interruption:
            raise self.interruption

    def begin(self) -> None:
        """Call before anything is started: from here on a crash ends the run, and finds its processes."""
        self.raise_if_interrupted()
        if self.row.process_mark != self.processes.mark:
            walled = self.definition.permission is not Permission.FULL
            self.remember(
                process_mark=self.processes.mark, enforced=sandbox_status().enforced if walled else None
            )

    def remember(self, **fields: Any) -> None:
        """Store facts that must outlast a crash."""

        def write() -> None:
            with self.ctx.db.write() as tx:
                runs.get(tx, self.id).sqlmodel_update(fields)
                signals.announce(tx, signals.RUNS)

        retry_while_away(write)
        self.row.sqlmodel_update(fields)

    @contextmanager
    def supervised(self) -> Iterator[None]:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self.folder.scratch.mkdir(parents=True, exist_ok=True)
            yield
        finally:
            # Also releases an approval that a dead agent left waiting.
            self.halt.set()
            self._nudge()
            self.processes.end()
            for leftover in self.folder.temporary:
                remove_folder(leftover)

    @contextmanager
    def time_limit_paused(self) -> Iterator[None]:
        """Waiting for a turn or for a retry does not count against the time limit."""
        assert self._deadline is not None
        left, self._deadline = self._deadline - self.ctx.clock.awake(), None
        try:
            yield
        finally:
            self._deadline = self.ctx.clock.awake() + left
            self._nudge()

    @contextmanager
    def nudges(self) -> Iterator[threading.Event]:
        """An event that is set when the run is interrupted, told to stop or given an answer."""
        nudged = threading.Event()
        with self.ctx.db.signals.calling(nudged.set, on={signals.control_of(self.id)}):
            yield nudged

    def _nudge(self) -> None:
        self.ctx.db.signals.send({signals.control_of(self.id)})

    def _watch(self) -> None:
        clock = self.ctx.clock
        with self.nudges() as nudged:
            while not self.halt.is_set():
                # The time limit holds also while the database is away.
                with suppress(Problem), self.ctx.db.read() as tx:
                    if runs.is_told_to_stop(tx, self.id):
                        self.interrupt(stopped())
                deadline = self._deadline
                left = LOOK_SECONDS if deadline is None else deadline - clock.awake()
                if left <= 0:
                    self.interrupt(self._timed_out())
                clock.wait(nudged, min(left, LOOK_SECONDS))
                nudged.clear()

    def _timed_out(self) -> RunFailed:
        return RunFailed(
            Reason.TIMED_OUT,
            f"It was ended at its time limit of {span(self.definition.timeout_seconds)}. "
            "Narrow the prompt, or raise the limit under Advanced.",
        )
