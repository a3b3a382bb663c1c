"""The machines that carry out runs, and what becomes of their runs when they come and go."""

import os
import socket
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, func, select, update

from app.agents.catalog import AgentInfo
from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, NotFound
from app.core.statuses import Reason, RunFailed, Status
from app.runs import machine, outcome, queue
from app.runs.live import LiveRun
from app.store import preferences, runs, workers
from app.store.host_tables import Worker
from app.store.signals import QUEUE, RUNS, announce
from app.store.tables import Change, ChangeState, Run
from app.system.sandbox import SandboxStatus


@dataclass(frozen=True)
class WorkerInfo:
    id: str
    machine: str
    online: bool
    seen_at: datetime
    running: int
    slots: int
    # The load average of the last minute, for each processor.
    load: float


@dataclass(frozen=True)
class HostInfo:
    name: str
    online: bool
    waiting: int
    agents: list[AgentInfo]
    sandbox: SandboxStatus
    workers: list[WorkerInfo]


def overview(ctx: Context) -> list[HostInfo]:
    """This machine, then the others by name."""
    with ctx.db.read() as tx:
        pending = select(Run.host, func.count()).where(Run.status == Status.PENDING).group_by(Run.host)
        waiting = dict(tx.exec(pending).all())
        running = Counter(run.executor for run in _under_way(tx))
        known = sorted(workers.every(tx), key=lambda worker: (worker.host, worker.machine, worker.id))
    crews = {LOCAL_HOST: [_this_server(ctx, running[ctx.executor])]}
    for worker in known:
        crews.setdefault(worker.host, []).append(_described(worker, running[worker.id]))
    return [
        HostInfo(
            name,
            online=any(worker.online for worker in crew),
            waiting=waiting.get(name, 0),
            agents=machine.agents(ctx, name),
            sandbox=machine.sandbox(ctx, name),
            workers=crew,
        )
        for name, crew in crews.items()
    ]


def machine_load() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def lost() -> RunFailed:
    return RunFailed(
        Reason.HOST_LOST,
        "Its worker died or lost touch while this was running, so the outcome is unknown. It is not "
        "repeated, since the agent may have acted. Check the host, read what it did, then use Run now.",
    )


def sign_on(ctx: Context, tx: Session, worker: Worker, *, seconds: float) -> None:
    """What the same worker had under way before is lost, even if nobody has noticed yet."""
    if earlier := tx.get(Worker, worker.id):
        sign_off(ctx, tx, earlier)
    worker.seen_at = worker.expires_at = ctx.clock.now()
    tx.merge(worker)
    tx.exec(update(Worker).where(col(Worker.id) == worker.id).values(**workers.term(seconds)))
    # Their message said that the host was offline.
    tx.exec(
        update(Run)
        .where(col(Run.host) == worker.host, col(Run.status) == Status.PENDING)
        .values(message=None)
    )
    announce(tx, RUNS, QUEUE)


def take(ctx: Context, run_id: int) -> LiveRun | None:
    """A job may be stale: by now all may be paused, or what waits may be a follow-up for another worker."""
    with ctx.db.read() as tx:
        elsewhere = tx.exec(select(Run.id).where(Run.id == run_id, Run.executor != ctx.executor)).first()
        if elsewhere or preferences.read(tx).paused:
            return None
    return queue.take(ctx, run_id)


def sign_off(ctx: Context, tx: Session, worker: Worker) -> None:
    """End a worker's lease, and with it whatever the worker had under way."""
    worker.lease = None
    for run in _under_way(tx):
        if run.executor == worker.id:
            outcome.give_up_on(tx, run, lost(), now=ctx.clock.now(), zone=ctx.clock.zone())
    announce(tx, RUNS, QUEUE)


def remove_worker(ctx: Context, worker_id: str) -> None:
    """For a worker that will not come back. Its unreviewed changes are discarded; their patches stay."""
    with ctx.db.write() as tx:
        if (worker := tx.get(Worker, worker_id)) is None:
            raise NotFound("There is no such worker. It may have been removed already.")
        if worker.online:
            raise Conflict(f"The worker on {worker.machine} is online. Stop it first.")
        its_runs = col(Change.run_id).in_(select(Run.id).where(Run.executor == worker_id))
        unreviewed = update(Change).where(col(Change.state) == ChangeState.AWAITING_REVIEW, its_runs)
        tx.exec(unreviewed.values(state=ChangeState.DISCARDED))
        tx.delete(worker)
        announce(tx, RUNS)


def _this_server(ctx: Context, running: int) -> WorkerInfo:
    slots = ctx.settings.max_parallel_runs
    return WorkerInfo(
        ctx.executor, socket.gethostname(), True, ctx.clock.now(), running, slots, machine_load()
    )


def _described(worker: Worker, running: int) -> WorkerInfo:
    return WorkerInfo(
        worker.id, worker.machine, worker.online, worker.seen_at, running, worker.slots, worker.load
    )


def _under_way(tx: Session) -> list[Run]:
    taken = runs.busy(tx, col(Run.executor).is_not(None))
    return [run for run in taken if Status.RUNNING in (run.status, run.follow_up)]
