"""Opens the database, and migrates it to this release's format after a backup."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.util import find_spec

from sqlalchemy import inspect

from app.core.problems import Invalid, NotFound
from app.store import schema
from app.store.database import Database
from app.store.sqlite import Sqlite
from app.system.data_folder import DataFolder
from app.system.settings import Settings


def open_database(settings: Settings, *, now: datetime) -> Database:
    if settings.database_url:
        return open_postgres(settings.database_url.get_secret_value(), settings.folder, now=now)
    return open_sqlite(settings.folder, now=now)


def open_sqlite(folder: DataFolder, *, now: datetime) -> Database:
    with _closed_on_failure(db := Sqlite(folder.database)):
        db.require_readable()
        migrate(db, folder, now=now)
        db.use_write_ahead_log()
    return db


def open_postgres(url: str, folder: DataFolder, *, now: datetime) -> Database:
    require_hosts_extra()
    from app.store.postgres.database import Postgres

    with _closed_on_failure(db := Postgres(url)):
        migrate(db, folder, now=now)
    db.listen()
    return db


def require_hosts_extra() -> None:
    if not find_spec("psycopg"):
        raise Invalid(
            "PostgreSQL needs packages that are not installed. "
            "Install Dawnrun with its extra, as `dawnrun[hosts]`, or remove the setting `database_url`."
        )


def migrate(db: Database, folder: DataFolder, *, now: datetime) -> None:
    known = schema.known_formats()
    with db.read() as tx:
        # The tables are read first, so that those which another server creates meanwhile are seen with their
        # format.
        has_tables = bool(inspect(tx.connection()).get_table_names())
        current = schema.format_of(tx.connection())
    if current == known[0]:
        return
    if current is None and has_tables:
        raise Invalid("The database holds another program's tables, and was left as it is. Use an empty one.")
    if current is not None:
        if current not in known:
            raise Invalid(
                f"The database was written by a newer release of Dawnrun (format {current}), and was left as "
                f"it is. Upgrade Dawnrun, or restore an older copy from {folder.backups}."
            )
        folder.backups.mkdir(exist_ok=True)
        db.back_up(folder.backups / f"format-{current}-{now:%Y%m%dT%H%M%S%fZ}.db")
    # Alembic reads the format again under the write lock, so the second of two servers finds nothing to do.
    with db.write() as tx:
        schema.upgrade(tx.connection())


@contextmanager
def _closed_on_failure(db: Database) -> Iterator[None]:
    try:
        yield
    except BaseException:
        db.close()
        raise


def open_without_migrating(settings: Settings) -> Database:
    """Opens an existing database without migrating it, since an older server may still be using it."""
    if settings.database_url:
        require_hosts_extra()
        from app.store.postgres.database import Postgres

        return Postgres(settings.database_url.get_secret_value())
    if not settings.folder.database.is_file():
        raise NotFound(f"There is no database in {settings.home}. Check DAWNRUN_HOME.")
    db = Sqlite(settings.folder.database)
    db.require_readable()
    return db
