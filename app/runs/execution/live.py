"""A turn while this process executes it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from sqlmodel import Session

from app.context import Context
from app.core.definition import Definition
from app.core.permissions.grants import Grant, Refusal
from app.core.permissions.policy import Policy
from app.core.runs.statuses import RunEnded, TurnCause
from app.core.runs.warnings import RunWarning, WarningKind, replacing
from app.runs import settling
from app.runs.execution.control import Control, Seats
from app.runs.execution.transcript import Transcript
from app.runs.settling import Outcome
from app.store import outages, preferences, runs, sessions, turns
from app.store.database import retry_while_away
from app.store.tables import Automation, Run, Turn
from app.system.data_folder import set_aside
from app.system.folders import remove_folder
from app.system.sandbox.network.gateway import Gateway
from app.workspaces.repository import Repository

Result = TypeVar("Result")


@dataclass
class Walls:
    """What a turn is held to, besides its definition, and what it has run into."""

    policy: Policy = field(default_factory=Policy)
    gateway: Gateway = field(default_factory=Gateway)
    # Those at which Dawnrun answers any process of the run.
    sockets: list[Path] = field(default_factory=list)
    approved_hosts: list[str] = field(default_factory=list)
    # Each time that the sandbox refused something.
    blocked: list[Refusal] = field(default_factory=list)
    missing_servers: list[str] = field(default_factory=list)
    # The allowed hosts that the latest command could not reach.
    unreachable: set[str] = field(default_factory=set)


class LiveTurn:
    def __init__(
        self, ctx: Context, tx: Session, run: Run, row: Turn, definition: Definition, seats: Seats
    ) -> None:
        self.ctx, self.run, self.row = ctx, run, row
        # With the rights that the run still has. Its allow-lists grow when the user answers "Always".
        self.definition = definition
        # As it was when the turn began. A chat or a trial has none.
        self.automation = tx.get(Automation, run.automation_id) if run.automation_id else None
        self.folder = ctx.folder.run(run.id)
        self.transcript = Transcript(ctx, run, ctx.secrets(), position=sessions.end_of(tx, run.id))
        self.control = Control(
            ctx,
            run,
            seats,
            seconds=definition.timeout_seconds if row.seconds_left is None else row.seconds_left,
            stay_awake=preferences.read(tx).stay_awake,
            on_wait=lambda what: self.remember(waiting_for=what),
        )
        self.walls = Walls()
        self.outcome = Outcome(answer=run.output if run.is_active else None)
        # `prepare` fills these in.
        self.environment: dict[str, str] = {}
        self.repository: Repository | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether the run is at its beginning: no agent has started, so it has no base and no files yet."""
        return self.row.cause is TurnCause.FIRST and self.row.started_at is None

    @property
    def attended(self) -> bool:
        return turns.is_attended(self.run, self.row)

    def goes_on_after(self, ending: BaseException | None) -> bool:
        """Returns whether the run would have another turn or another try, were this one to end so."""
        if self.outcome.next_turn or not isinstance(ending, RunEnded):
            return bool(self.outcome.next_turn)
        outcome, now = replace(self.outcome, ending=ending), self.ctx.clock.now()
        return (
            self.read(lambda tx: settling.wait_after(tx, runs.get(tx, self.run.id), outcome, now=now))
            is not None
        )

    def note_action(self) -> None:
        """Notes that the agent has acted, so that the turn can never start again from its beginning."""
        if self.row.cause.can_start_again:
            return
        if not self.outcome.has_acted and self.row.wait:
            self.write(lambda tx, run: outages.end(tx, run.automation_id, now=self.ctx.clock.now()))
        self.outcome.has_acted = True

    def before_a_process(self) -> None:
        """Stores what a restart and later turns need. From here on a crash ends the turn."""
        self.control.raise_if_interrupted()
        self.walls.unreachable.clear()
        if (run := self.run).process_mark != (tag := self.control.processes.tag):
            sandbox = run.sandbox or self.definition.sandbox
            self.remember(
                process_mark=tag, sandbox=sandbox, variables=run.variables, tip_commit=run.tip_commit
            )

    def read(self, look: Callable[[Session], Result]) -> Result:
        """Reads in a transaction, however long the database is away."""

        def attempt() -> Result:
            with self.ctx.db.read() as tx:
                return look(tx)

        return retry_while_away(attempt)

    def write(self, change: Callable[[Session, Run], Result]) -> Result:
        """Changes the run's row in a transaction, however long the database is away."""

        def attempt() -> Result:
            with self.ctx.db.write() as tx:
                return change(tx, runs.get(tx, self.run.id))

        return retry_while_away(attempt)

    def remember(self, **fields: Any) -> None:
        """Stores facts about the run that must outlast a crash."""
        self.write(lambda _, run: run.sqlmodel_update(fields))
        self.run.sqlmodel_update(fields)

    def reload(self) -> None:
        """Reads the run's row again, after a use case has changed it."""
        self.run = self.read(lambda tx: runs.get(tx, self.run.id))

    def warn(self, kind: WarningKind, message: str | None) -> None:
        """Sets the run's warning of this kind, or with None takes it away."""
        new = [RunWarning(kind, self.transcript.clean(message))] if message else []
        if new or any(each.kind is kind for each in self.run.warnings or ()):
            self.write(lambda _, run: run.sqlmodel_update({"warnings": replacing(run.warnings, [kind], new)}))
            self.run.warnings = replacing(self.run.warnings, [kind], new)

    def unless_secret(self, grant: Grant | None) -> Grant | None:
        """Returns None if a pattern holds a secret, which would be stored, or once masked match nothing."""
        if grant and any(self.transcript.clean(pattern) != pattern for pattern in grant.patterns):
            return None
        return grant

    def note_refusal(self, refusal: Refusal) -> Refusal:
        """Keeps it for the record, and returns it without secrets."""
        clean, grant = self.transcript.clean, self.unless_secret(refusal.grant)
        kept = Refusal(clean(refusal.subject), clean(refusal.why), grant, refusal.needs_level)
        self.outcome.refusals.append(kept)
        return kept

    def holding(self, folder: Path) -> AbstractContextManager[None]:
        return self.control.holding(folder, say=self.transcript.notice)

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """Supervises the block, with the turn's temporary files in place."""
        try:
            with self.control.supervised():
                if self.row.cause is TurnCause.FIRST and self.row.wait is None:
                    # After a restore, ids are given out again, and the folder may be that of an unknown run.
                    set_aside(self.folder.root)
                self.folder.scratch.mkdir(parents=True, exist_ok=True)
                yield
        finally:
            self.walls.gateway.close()
            # The home folder is slow to copy, so a turn that follows at once gets the same.
            for leftover in set(self.folder.temporary) - (
                {self.folder.home} if self.outcome.next_turn else set()
            ):
                remove_folder(leftover)
