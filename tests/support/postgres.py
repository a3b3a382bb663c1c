"""A real PostgreSQL of the tests' own, reached only through a socket in its folder."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.needs import need
from tests.support.waiting import eventually

# Found at import, before a test empties the environment.
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
# PostgreSQL refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


class Cluster:
    def __init__(self, folder, *, durable):
        self.folder = folder
        self._options = f"-k {folder} -c listen_addresses= -c fsync={'on' if durable else 'off'} -N 200"
        self._numbers = itertools.count()

    def url(self, name):
        return f"postgresql://dawnrun@/{name}?host={self.folder}"

    def new_database(self, copy_of="template1"):
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of}")
        return self.url(name)

    @contextmanager
    def database(self, copy_of="template1"):
        url = self.new_database(copy_of)
        yield url
        self.execute(f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def create(self):
        options = "--username=dawnrun --auth=trust --encoding=UTF8 --locale=C --no-sync"
        assert self._spawn("initdb", *options.split()).wait() == 0, (self.folder / "log").read_text()

    def start(self):
        # As a child and not through pg_ctl, so that it ends with a test run that is killed.
        self._server = self._spawn("postgres", *self._options.split())
        eventually(self._answers)

    def stop(self):
        """Stops the server abruptly, as in a crash."""
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    @contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _answers(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True

    def _spawn(self, program, *arguments):
        argv = [Path(INITDB).resolve().with_name(program), "-D", self.folder / "data", *arguments]
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(argv, user=OWNER, cwd=self.folder, env={}, stdout=log, stderr=log)


@contextmanager
def running_cluster(*, durable=False):
    need(INITDB, "PostgreSQL")
    # Not under pytest's folder, which another user cannot enter and whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="dawnrun-postgres-", dir="/tmp") as name:
        if OWNER:
            shutil.chown(name, OWNER)
        cluster = Cluster(Path(name), durable=durable)
        cluster.create()
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
