"""Lists the hosts with their workers, for the Hosts view."""

import os
import socket
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import func, select

from app.agents.catalog import AgentInfo
from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.runs.statuses import Status
from app.hosts import inventory
from app.store import runs, workers
from app.store.tables import Run, Worker
from app.system.sandbox.availability import SandboxStatus


@dataclass(frozen=True)
class WorkerInfo:
    id: str
    machine: str
    online: bool
    seen_at: datetime
    running: int
    # Its number of seats.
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


def list_hosts(ctx: Context) -> list[HostInfo]:
    """Returns this machine, then the other hosts by name."""
    with ctx.db.read() as tx:
        pending = select(Run.host, func.count()).where(Run.status == Status.PENDING).group_by(Run.host)
        waiting = dict(tx.exec(pending).all())
        running = Counter(run.executor for run in runs.running(tx))
        known = sorted(workers.list_all(tx), key=lambda worker: (worker.host, worker.machine, worker.id))
    workers_by_host = {LOCAL_HOST: [_this_server(ctx, running[ctx.executor])]}
    for worker in known:
        workers_by_host.setdefault(worker.host, []).append(_worker_info(worker, running[worker.id]))
    return [
        HostInfo(
            name,
            online=any(worker.online for worker in its_workers),
            waiting=waiting.get(name, 0),
            agents=inventory.agents(ctx, name),
            sandbox=inventory.sandbox(ctx, name),
            workers=its_workers,
        )
        for name, its_workers in workers_by_host.items()
    ]


def machine_load() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def _this_server(ctx: Context, running: int) -> WorkerInfo:
    seats = ctx.settings.max_parallel_runs
    return WorkerInfo(
        ctx.executor, socket.gethostname(), True, ctx.clock.now(), running, seats, machine_load()
    )


def _worker_info(worker: Worker, running: int) -> WorkerInfo:
    return WorkerInfo(
        worker.id, worker.machine, worker.online, worker.seen_at, running, worker.slots, worker.load
    )
