"""Lists the hosts, and looks up a host's agents, sandbox and folders, through its worker if need be."""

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
from app.hosts.remote_calls import remote_call
from app.machine import agents as local_agents
from app.machine import folders, remotes
from app.store import runs, workers
from app.store.tables import Run
from app.system.sandbox.availability import SandboxStatus, sandbox_status
from app.workspaces import folders as paths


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
    busy, seats, now = running[ctx.executor], ctx.settings.max_parallel_runs, ctx.clock.now()
    this_server = WorkerInfo(ctx.executor, socket.gethostname(), True, now, busy, seats, machine_load())
    workers_by_host = {LOCAL_HOST: [this_server]}
    for row in known:
        info = WorkerInfo(row.id, row.machine, row.online, row.seen_at, running[row.id], row.slots, row.load)
        workers_by_host.setdefault(row.host, []).append(info)
    return [
        HostInfo(
            name,
            online=any(worker.online for worker in its_workers),
            waiting=waiting.get(name, 0),
            agents=agents(ctx, name),
            sandbox=sandbox(ctx, name),
            workers=its_workers,
        )
        for name, its_workers in workers_by_host.items()
    ]


def machine_load() -> float:
    return os.getloadavg()[0] / (os.cpu_count() or 1)


def agents(ctx: Context, host: str) -> list[AgentInfo]:
    """Returns a host's agents. For another host it uses the last report, so that host may be offline."""
    if host == LOCAL_HOST:
        return local_agents.available(ctx)
    with ctx.db.read() as tx:
        return [AgentInfo(**agent) for agent in workers.for_host(tx, host).agents]


def sandbox(ctx: Context, host: str) -> SandboxStatus:
    if host == LOCAL_HOST:
        return sandbox_status()
    with ctx.db.read() as tx:
        return workers.for_host(tx, host).sandbox


@remote_call
def complete_path(ctx: Context, prefix: str) -> list[str]:
    return paths.complete_path(prefix)


# Each takes a host after its context. A worker answers them too, since its lease imports this module.
describe_folder = remote_call(folders.describe)
detect_commands = remote_call(folders.detect_commands)
choices = remote_call(local_agents.choices)
github_repository = remote_call(remotes.repository_for)
