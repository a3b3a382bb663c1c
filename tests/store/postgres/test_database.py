"""What PostgreSQL needs beyond the store's own tests, which run on both databases."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest
from pydantic import SecretStr
from sqlalchemy import event, text
from sqlmodel import select

from app.context import open_context
from app.core.problems import Invalid
from app.store import schema, signals
from app.store.database import DatabaseAway, Fenced, retry_while_away
from app.store.opening import open_database
from app.store.postgres import database as store
from app.store.tables import Spending
from tests.support.harness import Harness


@pytest.fixture
def database_url(postgres_database_url):
    return postgres_database_url


@pytest.fixture
def other(ctx, tmp_path):
    """A second server on the same database."""
    with open_context(ctx.settings.model_copy(update={"home": tmp_path / "other"}), ctx.clock) as other:
        yield other


def spend(ctx):
    with ctx.db.write() as tx:
        tx.add(Spending(at=ctx.clock.now(), automation_id=None))


def spent(ctx):
    with ctx.db.read() as tx:
        return len(tx.exec(select(Spending)).all())


def test_two_servers_never_start_a_slot_twice(dawnrun, other, clock, signals):
    hourly = {"enabled": True, "permission": "edit", "trigger": {"kind": "hourly", "minute": 1}}
    for number in range(8):
        dawnrun.create(f"echo {number} >> {signals}/started", allowed_paths=[str(signals)], **hourly)
    clock.stay_awake(minutes=1)

    with ThreadPoolExecutor() as threads:
        list(threads.map(Harness.run_until_idle, [dawnrun, Harness(other)]))

    assert [run.status for run in dawnrun.runs()] == ["completed"] * 8
    assert sorted((signals / "started").read_text().split()) == list("01234567")


def test_servers_that_start_together_on_an_empty_database_all_come_up(settings, clock):
    opening = (
        "import sys; from app.store.opening import *; import app.store.postgres.database; "
        "print(flush=True); input(); open_postgres(sys.argv[1], None, now=None).close()"
    )
    argv = [sys.executable, "-c", opening, settings.database_url.get_secret_value()]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        servers = [stack.enter_context(subprocess.Popen(argv, **pipes)) for _ in range(3)]
        for server in servers:
            server.stdout.readline()
        for server in servers:
            server.stdin.write(b"\n")

    assert [server.returncode for server in servers] == [0, 0, 0]


def test_an_older_database_is_backed_up_before_it_is_migrated(settings, clock):
    settings.folder.create()
    with closing(store.Postgres(settings.database_url.get_secret_value())) as db, db.engine.begin() as old:
        schema.upgrade(old, "0001")
        old.execute(text("INSERT INTO spending (at, runs) VALUES (now(), 7)"))

    open_database(settings, now=clock.now()).close()

    [backup] = settings.folder.backups.glob("format-0001-*")
    with closing(store.Sqlite(backup)) as copy, copy.read() as tx:
        assert (schema.format_of(tx.connection()), tx.exec(select(Spending.runs)).all()) == ("0001", [7])


def test_an_upgrade_removes_the_job_queue_that_earlier_releases_installed(settings, clock):
    leftovers = text(
        "SELECT proname FROM pg_proc WHERE proname ^@ 'procr' "
        "UNION SELECT typname FROM pg_type WHERE typname ^@ 'procr'"
    )
    settings.folder.create()
    with closing(store.Postgres(settings.database_url.get_secret_value())) as db, db.engine.begin() as old:
        schema.upgrade(old, "0012")
        old.execute(text("CREATE TYPE procrastinate_job_status AS ENUM ('todo')"))
        old.execute(text("CREATE TABLE procrastinate_jobs (status procrastinate_job_status)"))
        old.execute(text("CREATE FUNCTION procrastinate_f(procrastinate_jobs) RETURNS int RETURN 1"))
        assert len(old.execute(leftovers).all()) == 3

    with closing(open_database(settings, now=clock.now())) as db, db.read() as tx:
        assert tx.connection().execute(leftovers).all() == []


def test_signals_reach_other_servers_and_an_outage_wakes_every_listener(ctx, other, postgres):
    heard, woken = threading.Event(), threading.Event()
    many = [signals.session_topic(number) for number in range(2000)]

    with other.db.signals.calling(woken.set, on={"never announced"}):
        with postgres.outage():
            with pytest.raises(DatabaseAway):
                spend(ctx)
            woken.clear()
        assert woken.wait(30)
    with other.db.signals.calling(heard.set, on={many[-1]}):
        with ctx.db.write() as tx:
            signals.announce(tx, *many)
        assert heard.wait(30)


@pytest.mark.parametrize("committed", [True, False])
def test_a_commit_whose_reply_is_lost_is_applied_exactly_once(ctx, committed):
    def lose_the_connection(connection):
        driver = connection.connection.driver_connection
        if committed:
            driver.commit()
        driver.close()

    event.listen(ctx.db.engine, "commit", lose_the_connection, once=True)

    retry_while_away(lambda: spend(ctx))

    assert spent(ctx) == 1


def test_a_frozen_writer_loses_the_lock_and_its_changes(ctx, other):
    with pytest.raises(DatabaseAway), ctx.db.write() as frozen:
        frozen.add(Spending(at=ctx.clock.now(), automation_id=None))
        frozen.flush()
        spend(other)

    assert spent(ctx) == 1


def test_a_writer_that_the_idle_timeout_misses_is_evicted(ctx, database_url):
    with closing(psycopg.connect(database_url)) as frozen:
        frozen.execute("SELECT pg_advisory_xact_lock(%s)", [store.WRITERS_LOCK])

        spend(ctx)

    assert spent(ctx) == 1


def test_a_lease_that_no_worker_holds_allows_no_write(ctx):
    ctx.db.lease = "ended"

    with pytest.raises(Fenced):
        spend(ctx)

    assert spent(ctx) == 0


def test_an_unreadable_address_is_refused_without_repeating_it(settings, clock):
    settings.database_url = SecretStr("mysql://me:hunter2@nowhere/db")

    with pytest.raises(Invalid, match="Write it as postgresql://") as refusal:
        open_database(settings, now=clock.now())

    assert "hunter2" not in str(refusal.value) and refusal.value.__context__ is None


def test_without_the_extra_sqlite_works_and_postgres_says_what_to_install(settings):
    without = (
        "import sys; sys.modules.update(psycopg=None); from app.server import *\n"
        "with open_context(Settings(home=sys.argv[1]), Clock()) as ctx: print(build_app(ctx).title)\n"
        "open_context(Settings(home=sys.argv[1], database_url='postgresql:///x'), Clock()).__enter__()"
    )

    done = subprocess.run([sys.executable, "-c", without, settings.home], capture_output=True, text=True)

    assert done.stdout == "Dawnrun\n"
    assert "`dawnrun[hosts]`" in done.stderr.splitlines()[-1]
