"""Reads and upgrades the database's format, which is the number of its latest migration."""

from sqlalchemy import Connection, inspect, text

from app.system.bundled import MIGRATIONS


def known_formats() -> list[str]:
    """Returns this release's formats, the newest first. A migration's file name begins with its number."""
    scripts = (MIGRATIONS / "versions").glob("[0-9]*.py")
    return sorted((script.name.partition("_")[0] for script in scripts), reverse=True)


def format_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def upgrade(connection: Connection, to: str = "head") -> None:
    # Alembic is imported late, since most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, to)
