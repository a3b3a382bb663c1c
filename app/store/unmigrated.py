"""Opens the database without changing it, to examine it or back it up."""

from app.core.problems import NotFound
from app.store.database import Database
from app.store.opening import require_hosts_extra
from app.store.sqlite import Sqlite
from app.system.settings import Settings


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
