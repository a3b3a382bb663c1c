import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from app.context import open_context
from app.store import schema
from app.store.postgres import copying
from app.store.postgres.database import Postgres
from app.store.sqlite import Sqlite
from app.system.settings import Settings
from tests.release.promises import RELEASES
from tests.support.clock import FakeClock
from tests.support.servers import TOKEN, serving


@pytest.fixture
def upgraded(tmp_path, clean_machine, database_url):
    """Serves a release's data, after the statements have added what its record has no case of."""

    @contextmanager
    def upgraded(release, *statements):
        home = shutil.copytree(RELEASES / release / "data", tmp_path / "data")
        with closing(sqlite3.connect(home / "dawnrun.db")) as stored:
            stored.executescript(";".join(statements))
        if database_url:
            move_unmigrated(home / "dawnrun.db", database_url)
        settings = Settings(home=home, token=TOKEN, database_url=database_url)
        with open_context(settings, FakeClock()) as ctx, serving(ctx) as api:
            api.ctx = ctx
            yield api

    return upgraded


def move_unmigrated(file, url):
    with (
        closing(Sqlite(file)) as source,
        closing(Postgres(url)) as target,
        source.read() as old,
        target.write() as new,
    ):
        schema.upgrade(new.connection(), schema.format_of(old.connection()))
        copying.copy_everything(old.connection(), new.connection())
