import gc
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import pytest
from sqlalchemy import create_engine

from app.agents import catalog
from app.context import open_context
from app.core.problems import Problem
from app.maintenance import recovery
from app.server import build_app
from app.store import sqlite
from app.store.opening import open_postgres, open_sqlite
from app.system.clock import Clock
from app.system.data_folder import DataFolder
from app.system.sandbox import availability
from app.system.settings import Settings
from tests.hosts.workers import Workers
from tests.support import fake_agent, forks
from tests.support.clock import FakeClock
from tests.support.environment import clean_environment, install_program
from tests.support.github import FakeGitHub
from tests.support.harness import Harness, latest_runs
from tests.support.postgres import running_cluster
from tests.support.repositories import make_repository
from tests.support.servers import TOKEN, serving

KEPT_VARIABLES = ("CI", "PYTEST_", "OFFLINE_TEST")
# `make test-quick` leaves these out, and every test on PostgreSQL.
NEED_A_BROWSER_OR_AN_AGENT = (
    "agents/acp/test_runner.py",
    "agents/builtin/",
    "agents/test_catalog.py",
    "agents/test_installing.py",
    "agents/test_model_check.py",
    "api/test_nightly_fix.py",
    "assistant/",
    "browser/",
    "real_agents/",
    "runs/test_agents_at_work.py",
    "runs/test_permissions.py",
)
START_WHOLE_PROGRAMS = (
    "cli/test_client_commands.py",
    "cli/test_maintenance.py",
    "faults/",
    "guides/",
    "mcp/",
    "real_projects/",
    "runs/strict/",
    "test_runners/",
    "test_server.py",
)


def pytest_configure(config):
    # Collecting the tests makes many objects and little garbage.
    gc.disable()
    config.addinivalue_line("markers", "both_databases: runs on SQLite, and again on PostgreSQL")
    config.addinivalue_line("markers", "quick: run by `make test-quick`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        on_postgres = "postgres" in item.fixturenames or parameters.get("database_url") == "postgres"
        path = item.nodeid.removeprefix("tests/")
        if not (on_postgres or path.startswith(NEED_A_BROWSER_OR_AN_AGENT + START_WHOLE_PROGRAMS)):
            item.add_marker("quick")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


def pytest_collection_finish():
    # Otherwise each full collection of garbage searches all the libraries that any test imports.
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Adds to a failure how the latest runs went, since an assertion seldom shows the cause."""
    try:
        return (yield)
    except Exception:
        if ctx := item.funcargs.get("ctx") or getattr(item.funcargs.get("api"), "ctx", None):
            # The test may have taken the database away.
            with suppress(Problem):
                item.add_report_section("call", "runs", latest_runs(ctx))
        raise


@pytest.fixture(scope="session", autouse=True)
def sql_compiled_once():
    """Lets all SQLite engines share their compiled statements, which are kept for each dialect object."""
    first, compiled = create_engine("sqlite://"), {}
    first.connect().close()

    def sharing(*arguments, **options):
        engine = create_engine(*arguments, execution_options={"compiled_cache": compiled}, **options)
        engine.dialect = first.dialect
        return engine

    with patch.object(sqlite, "create_engine", sharing):
        yield


@pytest.fixture(scope="session")
def postgres():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_template(postgres):
    """The name of a migrated database."""
    postgres.execute("CREATE DATABASE migrated")
    open_postgres(postgres.url("migrated"), None, now=None).close()
    return "migrated"


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    with postgres.database() as url:
        yield url


@pytest.fixture
def postgres_database_url(request, postgres):
    """A database for Dawnrun to run on, which has its tables already if the test uses `migrated`."""
    is_migrated = "migrated" in request.fixturenames
    with postgres.database(
        request.getfixturevalue("postgres_template") if is_migrated else "template1"
    ) as url:
        yield url


@pytest.fixture
def database_url(request):
    """None for SQLite."""
    on_postgres = getattr(request, "param", None) == "postgres"
    return request.getfixturevalue("postgres_database_url") if on_postgres else None


@pytest.fixture
def clean_machine(tmp_path, monkeypatch):
    for name in [name for name in os.environ if not name.startswith(KEPT_VARIABLES)]:
        monkeypatch.delenv(name)
    for name, value in clean_environment(tmp_path / "machine").items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def settings(tmp_path, clean_machine, database_url):
    """With the scriptable agent as `fake`. Change it before asking for anything that is built on it."""
    agents = {"fake": {"command": fake_agent.COMMAND}}
    return Settings(home=tmp_path / "data", token=TOKEN, agents=agents, database_url=database_url)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    folder = DataFolder(tmp_path_factory.mktemp("empty"))
    open_sqlite(folder, now=Clock().now()).close()
    return folder.database


@pytest.fixture
def migrated(settings, empty_database):
    """Migrating takes longer than most tests do, so it is done once."""
    if not (settings.database_url or (database := DataFolder(settings.home).database).exists()):
        settings.home.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(empty_database, database)


@pytest.fixture
def ctx(settings, clock, migrated):
    with open_context(settings, clock) as ctx:
        yield ctx


@pytest.fixture
def dawnrun(ctx):
    harness = Harness(ctx)
    yield harness
    harness.host.close(recovery.interrupted_failure())


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    """Compiling them takes most of the time of a test's first pages, so it is done once."""
    with open_context(Settings(home=tmp_path_factory.mktemp("compiled"), database_url=None), Clock()) as ctx:
        jinja = build_app(ctx).state.jinja
        for name in jinja.list_templates():
            jinja.get_template(name)
        return ctx.folder.cache


@pytest.fixture
def api(settings, migrated, compiled_templates):
    """A whole server on the real clock. Its context is `api.ctx`."""
    settings.folder.create()
    shutil.copytree(compiled_templates, settings.folder.cache, copy_function=os.link, dirs_exist_ok=True)
    with open_context(settings, Clock()) as ctx, serving(ctx) as api:
        api.ctx = ctx
        yield api


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo")


@pytest.fixture
def signals(tmp_path):
    """A folder for signalling to and from a run, which is given `allowed_paths=[str(signals)]`.

    A read-only run can only read it.
    """
    (folder := tmp_path / "signals").mkdir()
    return folder


@pytest.fixture
def no_sandbox(monkeypatch, clean_machine):
    """This process is on a Debian machine that lacks bubblewrap. Ask for it before `api`."""
    install_program("apt-get", "exit 1")
    monkeypatch.setattr(availability, "_offline_prefix", lambda *_: ["/nonexistent/bwrap"])
    availability.sandbox_status.cache_clear()
    yield
    availability.sandbox_status.cache_clear()


@pytest.fixture
def forked_builtin(monkeypatch):
    """The built-in agent is forked, so it cannot be in a sandbox or a run's process tree."""
    real, command = catalog.builtin_profile, forks.command("app.agents.builtin")
    monkeypatch.setattr(catalog, "builtin_profile", lambda settings: replace(real(settings), command=command))


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub


@pytest.fixture
def widgets(hub):
    return hub.repo("acme/widgets")


@pytest.fixture
def workers(tmp_path, api, database_url):
    with Workers(tmp_path, database_url) as workers:
        yield workers
