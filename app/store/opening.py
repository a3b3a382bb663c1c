"""Opens the database, and brings it up to this release after a backup."""

from datetime import datetime

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from app.core.problems import Invalid
from app.store.database import Database
from app.store.sqlite import Sqlite
from app.system.bundled import MIGRATIONS
from app.system.data_folder import DataFolder
from app.system.settings import Settings


def open_database(settings: Settings, *, now: datetime) -> Database:
    db = Sqlite(settings.folder.database)
    db.require_readable()
    migrate(db, settings.folder, now=now)
    db.use_write_ahead_log()
    return db


def migrate(db: Database, folder: DataFolder, *, now: datetime) -> None:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with db.read() as tx:
        current = MigrationContext.configure(tx.connection()).get_current_revision()
        has_tables = bool(inspect(tx.connection()).get_table_names())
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
    with db.write() as tx:
        config.attributes["connection"] = tx.connection()
        command.upgrade(config, "head")
