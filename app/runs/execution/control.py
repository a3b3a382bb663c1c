"""Holds a turn to its time limit and its seat, which it gives up while it waits, and halts it on request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from filelock import Timeout

from app.context import Context
from app.core.runs.statuses import Reason, RunEnded, RunFailed, RunStopped, WaitingFor
from app.core.text.formatting import span
from app.store.signals import control_topic
from app.store.tables import Run
from app.system.cancellation import POLL_SECONDS, cancelled_by
from app.system.process.tree import ProcessTree
from app.system.stay_awake import SLEEP_INHIBITOR
from app.workspaces.folders import folder_lock

# How long a halted agent gets to leave by itself.
GRACE_SECONDS = 3.0
SLOW_REMOTE_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 5.0
# An agent that waits for an approval keeps its process, and so its memory. More than these keep their seats.
MOST_PARKED = 32


def stopped() -> RunStopped:
    return RunStopped(Reason.STOPPED, "Stopped on request. What it had already done is not undone.")


class Seats:
    def __init__(self, count: Callable[[], int], *, on_free: Callable[[], None]) -> None:
        self._count, self._on_free = count, on_free
        self._changed = threading.Condition()
        self._taken: set[int] = set()
        self._parked: set[int] = set()
        self._returning = 0

    @property
    def free(self) -> int:
        """How many seats new runs may take. Runs that return from a wait come first."""
        return self._count() - len(self._taken) - self._returning

    def take(self, run_id: int) -> None:
        with self._changed:
            self._taken.add(run_id)

    def leave(self, run_id: int, *, parking_an_agent: bool = False) -> None:
        with self._changed:
            if parking_an_agent and len(self._parked) >= MOST_PARKED:
                return
            self._taken.discard(run_id)
            if parking_an_agent:
                self._parked.add(run_id)
            self._changed.notify_all()
        self._on_free()

    def take_again(self, run_id: int, halt: threading.Event, *, on_wait: Callable[[], None]) -> None:
        """Waits for a seat, unless the run is halted."""
        with self._changed:
            self._returning += 1
        try:
            if not self._try_to_take(run_id, halt, seconds=0):
                on_wait()
                while not self._try_to_take(run_id, halt, seconds=POLL_SECONDS):
                    pass
        finally:
            with self._changed:
                self._returning -= 1
                self._parked.discard(run_id)
            self._on_free()

    def _try_to_take(self, run_id: int, halt: threading.Event, *, seconds: float) -> bool:
        with self._changed:
            has_room = self._changed.wait_for(
                lambda: run_id in self._taken or len(self._taken) < self._count(), seconds
            )
            if has_room and not halt.is_set():
                self._taken.add(run_id)
            return has_room or halt.is_set()


class Control:
    """Supervises one turn. Only time in which it works and the machine is awake counts to its limit."""

    def __init__(
        self,
        ctx: Context,
        run: Run,
        seats: Seats,
        *,
        seconds: float,
        stay_awake: bool,
        on_wait: Callable[[WaitingFor | None], None],
    ) -> None:
        self.processes = ProcessTree()
        self.halt = threading.Event()
        self.interruption: RunEnded | None = None
        self._ctx, self._run, self._seats = ctx, run, seats
        self._may_stay_awake, self._on_wait = stay_awake, on_wait
        self._waits = threading.Lock()
        self._left, self._step_halt, self._limit_changed = (threading.Event() for _ in range(3))
        self._deadline: float | None = ctx.clock.awake() + seconds
        self._on_expiry: Callable[[], None] = self._time_out

    @property
    def seconds_left(self) -> float:
        return max(0, (self._deadline or 0) - self._ctx.clock.awake())

    def interrupt(self, why: RunEnded) -> None:
        self.interruption = self.interruption or why
        self._halt()

    def raise_if_interrupted(self) -> None:
        if self.interruption:
            raise self.interruption

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """Holds the block to the time limit, and then ends its processes."""
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._stay_awake()
            with cancelled_by(self.raise_if_interrupted):
                yield
        finally:
            self._left.set()
            SLEEP_INHIBITOR.release(self)
            # Also releases an approval that one of Dawnrun's tools left waiting.
            self._halt()
            self.processes.end()

    @contextmanager
    def waiting_for(self, what: WaitingFor) -> Iterator[None]:
        """Gives up the seat for the block, in which the time limit stands still."""
        with self._waits, self._limit_replaced(None):
            self._on_wait(what)
            SLEEP_INHIBITOR.release(self)
            self._seats.leave(self._run.id, parking_an_agent=what is WaitingFor.APPROVAL)
            try:
                yield
            finally:
                self._seats.take_again(
                    self._run.id, self.halt, on_wait=partial(self._on_wait, WaitingFor.SEAT)
                )
                self._on_wait(None)
                self._stay_awake()

    @contextmanager
    def calling_a_remote(self) -> Iterator[None]:
        """Gives up the seat if git is slow, so that other repositories go on. The time limit runs on."""
        slow_at, has_left = self._ctx.clock.awake() + SLOW_REMOTE_SECONDS, False

        def leave_if_slow() -> None:
            nonlocal has_left
            self.raise_if_interrupted()
            if not has_left and self._ctx.clock.awake() > slow_at:
                has_left = True
                self._on_wait(WaitingFor.NETWORK)
                self._seats.leave(self._run.id)

        try:
            with cancelled_by(leave_if_slow):
                yield
        finally:
            if has_left:
                with self.waiting_for(WaitingFor.SEAT):
                    pass

    @contextmanager
    def holding(self, folder: Path, *, say: Callable[[str], None]) -> Iterator[None]:
        """Has the folder to itself for the block, after any other run that may write there."""
        lock = folder_lock(self._ctx.folder.locks, folder)

        def acquire(seconds: float) -> bool:
            try:
                return bool(lock.acquire(timeout=seconds))
            except Timeout:
                return False

        if not acquire(0):
            say(f"Another run may be writing in {folder}. Waiting for it to end.")
            with self.waiting_for(WaitingFor.FOLDER):
                while not acquire(POLL_SECONDS):
                    self.raise_if_interrupted()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def step_limit(self, seconds: int | None) -> Iterator[threading.Event]:
        """Yields an event that halts one step: when the turn is halted, or at the step's own time limit."""
        if seconds is None:
            yield self.halt
            return
        self._step_halt = step_halt = threading.Event()
        self.raise_if_interrupted()
        with self._limit_replaced(seconds, step_halt.set):
            yield step_halt

    @contextmanager
    def wakeups(self) -> Iterator[threading.Event]:
        """Yields an event that is set by `wake`, by a halt, and when an approval is answered."""
        woken = threading.Event()
        with self._ctx.db.signals.calling(woken.set, on={control_topic(self._run.id)}):
            yield woken

    def wake(self) -> None:
        self._ctx.db.signals.send({control_topic(self._run.id)})

    @contextmanager
    def _limit_replaced(
        self, seconds: float | None, on_expiry: Callable[[], None] = lambda: None
    ) -> Iterator[None]:
        """Stops the time limit's clock for the block, and applies another unless `seconds` is None."""
        clock, earlier = self._ctx.clock, self._on_expiry
        left = None if self._deadline is None else self._deadline - clock.awake()
        self._deadline, self._on_expiry = None if seconds is None else clock.awake() + seconds, on_expiry
        self._limit_changed.set()
        try:
            yield
        finally:
            self._deadline, self._on_expiry = None if left is None else clock.awake() + left, earlier
            self._limit_changed.set()

    def _stay_awake(self) -> None:
        if self._may_stay_awake and not self._left.is_set():
            SLEEP_INHIBITOR.hold(self)

    def _halt(self) -> None:
        for event in (self.halt, self._step_halt, self._limit_changed):
            event.set()
        self.wake()

    def _watch(self) -> None:
        """Enforces the time limit. It needs no database."""
        while not self.halt.is_set():
            deadline = self._deadline
            left = LONGEST_WAIT_SECONDS if deadline is None else deadline - self._ctx.clock.awake()
            if left <= 0:
                self._on_expiry()
            self._ctx.clock.wait(
                self._limit_changed, left if 0 < left < LONGEST_WAIT_SECONDS else LONGEST_WAIT_SECONDS
            )
            self._limit_changed.clear()
        # The turn's own thread may be waiting for the database, and must not keep its processes going.
        if not self._left.wait(GRACE_SECONDS):
            self.processes.end()

    def _time_out(self) -> None:
        limit = span(self._run.definition.timeout_seconds)
        fix = "Narrow the prompt, or raise the limit under “What it may cost”."
        self.interrupt(RunFailed(Reason.TIMED_OUT, f"It was ended at its time limit of {limit}. {fix}"))
