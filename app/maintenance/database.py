"""Backs up the database, and moves it from SQLite to PostgreSQL."""

import os
from contextlib import closing
from pathlib import Path

from sqlalchemy.exc import DataError

from app.context import Context
from app.core.problems import Conflict, Invalid
from app.store.database import Database
from app.store.opening import open_postgres, open_sqlite
from app.store.postgres import copying
from app.system.clock import Clock
from app.system.settings import Settings, save_settings


def back_up(ctx: Context, target: Path) -> None:
    if os.path.lexists(target):
        raise Invalid(f"{target} exists, and is never overwritten. Choose another name.")
    try:
        target.touch(mode=0o600)
    except OSError as error:
        raise Invalid(f"{target} cannot be written: {error.strerror}. Choose another place.") from None
    try:
        ctx.db.back_up(target)
    except BaseException:
        target.unlink()
        raise


def move_sqlite_to_postgres(settings: Settings, url: str | None) -> int:
    """Copies every row, and returns their number. A `url` that is given is saved as `database_url`."""
    folder, now = settings.folder, Clock().now()
    if not (address := url or (settings.database_url and settings.database_url.get_secret_value())):
        raise Invalid("Give the address of an empty database, as postgresql://user:password@host/name.")
    if not folder.database.exists():
        raise Invalid(f"There is nothing to move: {folder.database} does not exist. Just set `database_url`.")
    with (
        closing(open_sqlite(folder, now=now)) as source,
        closing(open_postgres(address, folder, now=now)) as target,
    ):
        rows = _copy(source, target)
    if url:
        save_settings(settings.home, {"database_url": url})
    return rows


def _copy(source: Database, target: Database) -> int:
    # The source's write lock stops it from changing while it is read.
    with source.write() as old, target.write() as new:
        if not copying.is_empty(new.connection()):
            raise Conflict(
                "That database already holds Dawnrun's data, so nothing was moved. Use an empty one."
            )
        try:
            return copying.copy_everything(old.connection(), new.connection())
        except DataError as error:
            raise Invalid(
                f"PostgreSQL refused a value, so nothing was moved: {error.orig}. "
                "Check that the database's encoding is UTF8."
            ) from None
