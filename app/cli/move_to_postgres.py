from typing import Annotated

import typer


def move_to_postgres(
    url: Annotated[
        str | None, typer.Argument(help="An empty database. By default, the setting database_url.")
    ] = None,
) -> None:
    """Copy the data folder's SQLite database into PostgreSQL, and use that from now on."""
    from app.maintenance.move_database import move_sqlite_to_postgres
    from app.server import server_lock
    from app.system.settings import load_settings

    settings = load_settings()
    with server_lock(settings.folder):
        rows = move_sqlite_to_postgres(settings, url)
    typer.echo(f"Moved {rows:,} rows. {settings.folder.database} is kept, and no longer used.")
