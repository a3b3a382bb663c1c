import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlmodel import SQLModel

from app.context import open_context
from app.core.problems import Invalid
from app.store import schema, search
from tests.support.harness import Harness

NEXT_MIGRATION = """
from alembic import op
revision, down_revision = "9999", "{head}"
def upgrade():
    op.execute("UPDATE automation SET notes = 'migrated'")
    op.execute("{last_step}")
"""


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def database(settings, clock):
    with open_context(settings, clock) as ctx:
        Harness(ctx).create(name="Kept")
    return settings.folder.database


@pytest.fixture
def next_release(database, tmp_path, monkeypatch):
    def add_migration(last_step):
        [(head,)] = sql(database, "SELECT version_num FROM alembic_version")
        migrations = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
        (migrations / "versions/9999_next.py").write_text(
            NEXT_MIGRATION.format(head=head, last_step=last_step)
        )
        monkeypatch.setattr(schema, "MIGRATIONS", migrations)

    return add_migration


def is_described(name, _kind, _parents):
    return not (name and search.is_index(name))


@pytest.mark.both_databases
def test_the_migrations_make_the_tables_that_the_code_describes(ctx):
    with ctx.db.read() as tx:
        ours = {"include_name": is_described}
        migrated = MigrationContext.configure(tx.connection(), opts=ours | {"compare_type": False})

        assert compare_metadata(migrated, SQLModel.metadata) == []


def test_sqlite_syncs_every_commit_and_enforces_foreign_keys(ctx):
    with ctx.db.read() as tx:
        pragmas = [
            tx.connection().exec_driver_sql(f"PRAGMA {name}").scalar()
            for name in ("journal_mode", "synchronous", "foreign_keys")
        ]

    assert pragmas == ["wal", 2, 1]


def test_a_backup_is_taken_before_a_migration(settings, clock, database, next_release):
    next_release("SELECT 1")

    with open_context(settings, clock):
        [backup] = settings.folder.backups.iterdir()

    assert sql(database, "SELECT name, notes FROM automation") == [("Kept", "migrated")]
    assert sql(backup, "SELECT name, notes FROM automation") == [("Kept", "")]


def test_a_migration_that_fails_half_way_changes_nothing(settings, clock, database, next_release):
    next_release("DROP TABLE no_such_table")

    with pytest.raises(Exception, match="no_such_table"), open_context(settings, clock):
        pass

    assert sql(database, "SELECT name, notes FROM automation") == [("Kept", "")]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql(path, "UPDATE alembic_version SET version_num = '9999'"), "newer release"),
        (lambda path: sql(path, "DROP TABLE alembic_version"), "another program"),
        (
            lambda path: path.write_bytes(b"not a database, though long enough to have a header" * 99),
            "cannot be read",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "cannot be read"),
    ],
)
def test_a_database_that_is_unreadable_or_newer_is_refused_and_left_untouched(
    settings, clock, database, spoil, cause
):
    spoil(database)
    before = database.read_bytes()

    with pytest.raises(Invalid, match=cause), open_context(settings, clock):
        pass

    assert database.read_bytes() == before
