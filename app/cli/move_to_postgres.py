from typing import Annotated

import typer


def move_to_postgres(
    url: Annotated[
        str | None, typer.Argument(help="An empty database. By default, the setting database_url.")
    ] = None,
) -> None:
    """Copy the data folder's SQLite database into PostgreSQL, and use that from now on."""
    from app.maintenance.move_database import move_in
    from app.server import only_server
    from app.system.settings import load_settings

    settings = load_settings()
    with only_server(settings.folder):
        rows = move_in(settings, url)
    typer.echo(f"Moved {rows:,} rows. {settings.folder.database} is kept, and no longer used.")
