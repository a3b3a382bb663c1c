"""`dawnrun doctor`, `agents`, `backup` and `move-to-postgres`, which need no running server."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import AsJson, Exit, answer, remark, table
from app.system.clock import Clock
from app.system.settings import load_settings

agent_commands = typer.Typer()


def doctor(as_json: AsJson = False) -> None:
    """Check this machine, and say how to fix what is wrong. Changes nothing."""
    from app.maintenance.doctor import Health, examine

    checks = examine()
    rows = [(check.health, check.subject, check.message) for check in checks]
    answer([check._asdict() for check in checks], table(rows), as_json=as_json)
    if any(check.health is Health.PROBLEM for check in checks):
        raise typer.Exit(Exit.FAILED)


def backup(
    file: Annotated[Path, typer.Argument(readable=False, help="The copy. It must not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Write a copy of the database, also while Dawnrun runs."""
    from app.context import Context
    from app.maintenance.database import back_up
    from app.store.opening import open_without_migrating

    settings, file = load_settings(), file.absolute()
    with closing(open_without_migrating(settings)) as db:
        back_up(Context(settings, db, Clock()), file)
    answer({"file": str(file)}, f"Wrote {file}.", as_json=as_json)


def move_to_postgres(
    url: Annotated[
        str | None, typer.Argument(help="An empty database. By default, the setting database_url.")
    ] = None,
) -> None:
    """Copy the database into PostgreSQL, and use that."""
    from app.maintenance.database import move_sqlite_to_postgres
    from app.server import server_lock

    settings = load_settings()
    with server_lock(settings.folder):
        rows = move_sqlite_to_postgres(settings, url)
    typer.echo(f"Moved {rows:,} rows. {settings.folder.database} is kept, and no longer used.")


@agent_commands.callback(invoke_without_command=True)
def list_agents(context: typer.Context, as_json: AsJson = False) -> None:
    """List this machine's agents, or install one."""
    from app.agents import catalog

    if context.invoked_subcommand is None:
        agents = catalog.list_agents(load_settings())
        rows = [(agent.id, agent.next_step or agent.warning or "Found") for agent in agents]
        answer(list(map(asdict, agents)), table(rows), as_json=as_json)


@agent_commands.command()
def install(
    name: Annotated[str, typer.Argument(help="copilot, claude, codex, gemini or opencode.")],
    as_json: AsJson = False,
) -> None:
    """Install an agent's tested version into the data folder, with npm."""
    from app.agents import catalog

    message = catalog.install_agent(name, load_settings(), progress=remark)
    answer({"id": name, "message": message}, message, as_json=as_json)
