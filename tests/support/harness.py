"""Dawnrun without its web server: all else is real, on a clock that the test moves."""

import re
import time

from sqlmodel import select

from app.automations import drafts, editing, targets, templates
from app.automations.validation import Lookups
from app.core.definition import Definition
from app.maintenance import recovery
from app.runs import approvals, queue
from app.runs.executor import Executor
from app.runs.review import worktrees
from app.runs.upkeep import Upkeep
from app.scheduler.tick import Ticker
from app.store import runs, sessions
from app.store.tables import Activity, Change, Run, Turn
from tests.support.waiting import eventually


class Harness:
    def __init__(self, ctx):
        self.ctx, self.clock = ctx, ctx.clock
        # How long a run may take.
        self.seconds = 60
        self.restart()

    def restart(self):
        """Resets the state as a restart of the server would."""
        recovery.recover(self.ctx)
        self.host = Executor(self.ctx)
        self.restart_ticker()

    def restart_ticker(self):
        """After the clock was moved, which a ticker would take for sleep."""
        self.ticker = Ticker(self.ctx, self.host)

    def create(self, prompt="echo done", **fields):
        return editing.create(self.ctx, Definition.read({"prompt": prompt, "agent": "script"} | fields))

    def from_template(self, key, **fields):
        draft = drafts.from_fields(Lookups(self.ctx), fields, templates.find(self.ctx, key))
        return editing.create(self.ctx, draft)

    def edit(self, automation, **changes):
        return editing.edit(self.ctx, automation.id, changes)

    def automation(self, automation):
        return editing.find(self.ctx, automation.id)

    def start(self, automation):
        run = queue.run_now(self.ctx, automation.id).run
        self.host.start_waiting()
        return run

    def finish(self, run):
        def finished():
            self.host.start_waiting()
            self._let_turns_end(run.id)
            return None if (found := self.run(run)).is_busy else found

        return eventually(finished, seconds=self.seconds)

    def run_now(self, automation):
        return self.finish(self.start(automation))

    def follow_up(self, run, prompt):
        targets.follow_up(self.ctx, run.id, prompt)
        return self.finish(run)

    def start_next_slot(self, automation):
        """Stay awake until the automation is due, and return the row that the scheduler writes."""
        due = self.automation(automation).next_run_at
        self.clock.stay_awake(seconds=(due - self.clock.now()).total_seconds())
        self.restart_ticker()
        self.ticker.tick()
        return self.runs(automation)[-1]

    def run_next_slot(self, automation):
        return self.finish(self.start_next_slot(automation))

    def run_until_idle(self):
        """Tick until nothing is left to run."""

        def idle():
            self.ticker.tick()
            self._let_turns_end()
            return not any(run.is_busy for run in self.runs())

        eventually(idle)

    def do_upkeep(self):
        """Does all the upkeep that is due, as the server's background task would."""
        upkeep = Upkeep(self.ctx)

        def done():
            was_busy = any(run.is_busy for run in self.runs())
            upkeep.tend()
            self.host.start_waiting()
            self._let_turns_end()
            return not (was_busy or any(run.is_busy for run in self.runs()))

        eventually(done)

    def _let_turns_end(self, only=None):
        """Waits a little for turns under way, which costs nothing, unlike asking the database again."""
        deadline = time.monotonic() + 1
        for run_id, thread in self.host._threads.copy().items():
            # One that another thread is just starting cannot be joined.
            if only in (None, run_id) and thread.is_alive():
                thread.join(deadline - time.monotonic())

    def run(self, run):
        with self.ctx.db.read() as tx:
            return runs.get(tx, run.id)

    def runs(self, automation=None):
        """Oldest first."""
        return self.all(Run, *([Run.automation_id == automation.id] if automation else []))

    def all(self, table, *conditions):
        with self.ctx.db.read() as tx:
            return tx.exec(select(table).where(*conditions).order_by(*table.__table__.primary_key)).all()

    def change(self, run):
        return next(iter(self.all(Change, Change.run_id == run.id)), None)

    def causes(self, run):
        return [turn.cause for turn in self.all(Turn, Turn.run_id == run.id)]

    def changed_files(self, run):
        patch = change.patch if (change := self.change(run)) else b""
        return re.findall(r"^diff --git a/.* b/(.*)$", patch.decode(errors="replace"), re.MULTILINE)

    def worktree(self, run):
        return worktrees.path_of(self.ctx, self.run(run))

    def warnings(self, run):
        """Each warning's message, by its kind."""
        return {str(warning.kind): warning.message for warning in self.run(run).warnings or ()}

    def activity(self, run):
        return self.all(Activity, Activity.run_id == run.id)

    def blocks(self, run, kind=None):
        with self.ctx.db.read() as tx:
            return [block for block in sessions.window(tx, run.id).blocks if kind in (None, block.kind)]

    def text(self, run, kind=None):
        return "\n".join(block.text for block in self.blocks(run, kind))

    def waiting_approvals(self):
        with self.ctx.db.read() as tx:
            return [each.approval for each in approvals.waiting(tx)]


def latest_runs(ctx):
    """Returns the outcome and the end of the session of the last three runs."""
    lines = []
    with ctx.db.read() as tx:
        for run in tx.exec(select(Run).order_by(Run.id.desc()).limit(3)).all():
            lines.append(f"Run {run.id} is {run.status}: {run.reason}, {run.message}")
            blocks = sessions.window(tx, run.id).blocks[-12:]
            lines += [f"  {block.kind}: {block.text[-400:] or block.data!r}" for block in blocks]
    return "\n".join(lines)
