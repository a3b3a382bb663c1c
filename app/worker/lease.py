"""A worker's lease, without which it may not write. It expires unless the worker keeps renewing it."""

import secrets
import socket
import threading
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.problems import Problem
from app.hosts import inventory
from app.maintenance.workers import end_lease, start_lease
from app.store import workers
from app.store.database import DatabaseAway
from app.store.postgres.database import Postgres
from app.store.tables import Worker

MAX_RENEWAL_SECONDS = 5.0


class Lease:
    def __init__(self, ctx: Context, *, seconds: float) -> None:
        """Takes a new lease, which ends any that this worker had before."""
        assert isinstance(ctx.db, Postgres)
        self._ctx, self._db, self._seconds = ctx, ctx.db, seconds
        self._token = secrets.token_hex(16)
        self._ended = threading.Event()
        worker = Worker(
            id=ctx.executor,
            host=ctx.host,
            machine=socket.gethostname(),
            slots=ctx.settings.max_parallel_runs,
            sandbox=inventory.sandbox(ctx, LOCAL_HOST),
            lease=self._token,
            **self._report(),
        )
        with self._db.write() as tx:
            self._renewed_at = ctx.clock.awake()
            start_lease(ctx, tx, worker, seconds=seconds)
        self._db.lease = self._token
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def wait_until_lost(self) -> None:
        """Blocks until the lease ends. Expiry is timed here too, since a cut-off worker cannot be told."""
        while (left := self._renewed_at + self._seconds - self._ctx.clock.awake()) > 0:
            if self._ended.wait(left):
                break
        self._db.fence()

    def close(self) -> None:
        self._ended.set()
        # If this fails, the lease runs out instead.
        with suppress(Problem), self._db.write() as tx:
            end_lease(self._ctx, tx, tx.get_one(Worker, self._ctx.executor))
        self._db.fence()

    def _keep_renewing(self) -> None:
        while not self._ended.wait(min(self._seconds / 10, MAX_RENEWAL_SECONDS)):
            asked_at = self._ctx.clock.awake()
            try:
                with self._db.read() as tx:
                    renewed = workers.renew(tx, self._token, seconds=self._seconds, **self._report())
            except DatabaseAway:
                continue
            except Problem:
                renewed = False
            if renewed:
                self._renewed_at = asked_at
            else:
                self._ended.set()

    def _report(self) -> dict[str, Any]:
        agents = [asdict(agent) for agent in inventory.agents(self._ctx, LOCAL_HOST)]
        return {"agents": agents, "load": inventory.machine_load()}
