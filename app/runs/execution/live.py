"""The state of a run while this process executes it, and how it is interrupted."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from sqlmodel import Session

from app.context import Context
from app.core.permissions.grants import Grant
from app.core.permissions.policy import Policy
from app.core.permissions.refusals import Refusal
from app.core.runs.statuses import Cause, Reason, RunEnded, RunFailed, RunStopped, TurnCause, WaitingFor
from app.core.runs.warnings import RunWarning, WarningKind, replacing
from app.core.text.formatting import span
from app.core.waits import Attempt, Wait
from app.runs.execution import environment
from app.runs.execution.seats import Seats
from app.runs.execution.time_limit import TimeLimit
from app.runs.execution.transcript import Transcript
from app.store import runs, waits
from app.store.database import retry_while_away
from app.store.signals import control_topic
from app.store.tables import Automation, Postponement, Run
from app.store.tables.runs import Turn
from app.system.cancellation import cancelled_by
from app.system.data_folder import set_aside
from app.system.folders import remove_folder
from app.system.process.tree import ProcessTree
from app.system.sandbox.network.gateway import Gateway
from app.system.stay_awake import SLEEP_INHIBITOR
from app.workspaces.repository import Repository

# How long a halted agent gets to leave by itself.
GRACE_SECONDS = 3.0
SLOW_REMOTE_SECONDS = 3.0

Result = TypeVar("Result")


def stopped() -> RunStopped:
    return RunStopped(Reason.STOPPED, "Stopped on request. What it had already done is not undone.")


class LiveRun:
    def __init__(
        self,
        ctx: Context,
        row: Run,
        automation: Automation | None,
        *,
        queued: Turn | None,
        postponement: Postponement | None,
        has_turns: bool,
        stay_awake: bool,
        seats: Seats,
        session_end: int,
    ) -> None:
        self.ctx = ctx
        self.row = row
        self.id = row.id
        # As it was when the run began. An assistant conversation or a trial has none.
        self.automation = automation
        # Its allow-lists grow when the user answers "Always".
        self.definition = row.definition
        # The turn that the user asked for, where the run itself has ended already.
        self.queued = queued
        # What the run has waited for, where this is not its first attempt.
        self.earlier_wait = postponement.wait if postponement else None
        # Whether it goes on from an earlier turn, and so has its base, its files and its setup.
        self.continues = queued is not None or has_turns
        self.folder = ctx.folder.run(row.id)
        self.processes = ProcessTree()
        secrets = ctx.secrets()
        self.transcript = Transcript(ctx, row, secrets, position=session_end)
        self.environment = environment.for_run(row.id, self.definition)
        self.gateway = Gateway()
        self.policy = Policy()

        # What the steps find out, for the record.
        self.repository: Repository | None = None
        self.has_acted = False
        self.answer: str | None = None
        self.nothing_to_report = False
        self.refusal: Refusal | None = None
        self.refusals: list[Refusal] = []
        # Each time that the strict sandbox refused something, and the hosts that only setup may reach.
        self.blocked: list[Refusal] = []
        self.setup_hosts: list[str] = []
        # The allowed hosts that the latest command could not reach.
        self.unreachable: set[str] = set()
        self.approved_hosts: list[str] = []
        self.missing_servers: list[str] = []
        self.tip: str | None = None

        self.halt = threading.Event()
        self.interruption: RunEnded | None = None
        self._seats, self._may_stay_awake = seats, stay_awake
        self._waits = threading.Lock()
        self._left = threading.Event()
        self._step_halt = threading.Event()
        seconds = postponement.seconds_left if postponement and has_turns else self.definition.timeout_seconds
        self._limit = TimeLimit(ctx.clock, seconds, self._time_out)

    @property
    def attended(self) -> bool:
        """Whether a person started it, and so may be there to answer."""
        return self.row.cause in (Cause.MANUAL, Cause.TRIAL) or self.queued is not None

    @property
    def seconds_left(self) -> float:
        return self._limit.seconds_left

    def wait_after(self, ending: RunEnded) -> Wait | None:
        """What the run would wait for, were this attempt to end so. None if the run would end."""
        if self.queued or self.automation is None:
            return None
        now, next_slot = self.ctx.clock.now(), self.automation.next_run_at
        attempt = Attempt(self.definition, now, self.has_acted, self.attended, next_slot, self.earlier_wait)
        return attempt.wait_after(ending, now=now)

    def note_action(self) -> None:
        """The agent has acted, so the run can never start again from its beginning."""
        if not self.has_acted and self.earlier_wait:
            self.write(lambda tx, row: waits.end_outage(tx, row.automation_id, now=self.ctx.clock.now()))
        self.has_acted = True

    def interrupt(self, why: RunEnded) -> None:
        self.interruption = self.interruption or why
        self._halt()

    def raise_if_interrupted(self) -> None:
        if self.interruption:
            raise self.interruption

    def begin(self) -> None:
        """Call before anything is started: from here on a crash ends the run, and finds its processes."""
        self.raise_if_interrupted()
        if self.row.process_mark != self.processes.tag:
            self.remember(
                process_mark=self.processes.tag, sandbox=self.row.sandbox or self.definition.sandbox
            )

    def write(self, change: Callable[[Session, Run], Result]) -> Result:
        """Change the run's row in a transaction, however long the database is away."""

        def attempt() -> Result:
            with self.ctx.db.write() as tx:
                return change(tx, runs.get(tx, self.id))

        return retry_while_away(attempt)

    def remember(self, **fields: Any) -> None:
        """Store facts that must outlast a crash."""
        self.write(lambda _, row: row.sqlmodel_update(fields))
        self.row.sqlmodel_update(fields)

    def warn(self, kind: WarningKind, message: str | None) -> None:
        """Set the run's warning of this kind, or with None take it away."""
        new = [RunWarning(kind, self.transcript.clean(message))] if message else []
        if new or any(each.kind is kind for each in self.row.warnings or ()):
            self.write(lambda _, row: row.sqlmodel_update({"warnings": replacing(row.warnings, [kind], new)}))
            self.row.warnings = replacing(self.row.warnings, [kind], new)

    def unless_secret(self, grant: Grant | None) -> Grant | None:
        """None if a pattern holds a secret, which would be stored, or once masked would match nothing."""
        if grant and any(self.transcript.clean(pattern) != pattern for pattern in grant.patterns):
            return None
        return grant

    def note_refusal(self, refusal: Refusal) -> Refusal:
        """Keep it for the record, and return it without secrets."""
        clean, grant = self.transcript.clean, self.unless_secret(refusal.grant)
        self.refusals.append(Refusal(clean(refusal.subject), clean(refusal.why), grant, refusal.needs_level))
        return self.refusals[-1]

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """Holds the block to the time limit, then ends its processes and removes its temporary files."""
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            if self.queued.cause is TurnCause.FIRST if self.queued else self.earlier_wait is None:
                # After a restore, ids are given out again, and the folder may be that of an unknown run.
                set_aside(self.folder.root)
            self.folder.scratch.mkdir(parents=True, exist_ok=True)
            self._stay_awake()
            with cancelled_by(self.raise_if_interrupted):
                yield
        finally:
            self._left.set()
            SLEEP_INHIBITOR.release(self)
            # Also releases an approval that a dead agent left waiting.
            self._halt()
            self.processes.end()
            self.gateway.close()
            for leftover in self.folder.temporary:
                remove_folder(leftover)

    @contextmanager
    def waiting_for(self, what: WaitingFor) -> Iterator[None]:
        """While it only waits, a run holds no seat and its time limit stands still."""
        with self._waits, self._limit.replaced(None):
            self.remember(waiting_for=what)
            SLEEP_INHIBITOR.release(self)
            self._seats.leave(self, parking_an_agent=what is WaitingFor.APPROVAL)
            try:
                yield
            finally:
                self._seats.take_again(
                    self, self.halt, on_wait=partial(self.remember, waiting_for=WaitingFor.SEAT)
                )
                self.remember(waiting_for=None)
                self._stay_awake()

    @contextmanager
    def unseated_if_slow(self) -> Iterator[None]:
        """For calls to a git remote, which must not hold up other repositories. The time limit runs on."""
        slow_at, has_left = self.ctx.clock.awake() + SLOW_REMOTE_SECONDS, False

        def leave_if_slow() -> None:
            nonlocal has_left
            self.raise_if_interrupted()
            if not has_left and self.ctx.clock.awake() > slow_at:
                has_left = True
                self.remember(waiting_for=WaitingFor.NETWORK)
                self._seats.leave(self)

        try:
            with cancelled_by(leave_if_slow):
                yield
        finally:
            if has_left:
                with self.waiting_for(WaitingFor.SEAT):
                    pass

    @contextmanager
    def step_limit(self, seconds: int | None) -> Iterator[threading.Event]:
        """Yields an event that halts one step: when the run is halted, or at the step's own time limit."""
        if seconds is None:
            yield self.halt
            return
        self._step_halt = step_halt = threading.Event()
        self.raise_if_interrupted()
        with self._limit.replaced(seconds, step_halt.set):
            yield step_halt

    @contextmanager
    def wakeups(self) -> Iterator[threading.Event]:
        """An event that is set when the run is halted or an approval is answered."""
        woken = threading.Event()
        with self.ctx.db.signals.calling(woken.set, on={control_topic(self.id)}):
            yield woken

    def _stay_awake(self) -> None:
        if self._may_stay_awake and not self._left.is_set():
            SLEEP_INHIBITOR.hold(self)

    def _halt(self) -> None:
        self.halt.set()
        self._step_halt.set()
        self._limit.wake()
        self.ctx.db.signals.send({control_topic(self.id)})

    def _watch(self) -> None:
        self._limit.watch(until=self.halt)
        # The run's own thread may be waiting for the database, and must not keep its processes going.
        if not self._left.wait(GRACE_SECONDS):
            self.processes.end()

    def _time_out(self) -> None:
        limit = span(self.definition.timeout_seconds)
        fix = "Narrow the prompt, or raise the limit under “What it may cost”."
        self.interrupt(RunFailed(Reason.TIMED_OUT, f"It was ended at its time limit of {limit}. {fix}"))
