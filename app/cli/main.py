"""The `dawnrun` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli import agents, checking, maintenance, secrets, service, serving
from app.cli.automations import editing, files, listing, sharing
from app.cli.runs import changes, control, history
from app.cli.serving import DEFAULT_PORT, NoBrowser, Port, serve
from app.cli.terminal import Exit, remark
from app.core.problems import Conflict, NotFound, Problem
from app.system.client import NoServer

EXIT_CODES = {NoServer: Exit.NO_SERVER, NotFound: Exit.NOT_FOUND, Conflict: Exit.NOT_ALLOWED}

cli = typer.Typer(name="dawnrun", pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command()(serve)
cli.command("open")(listing.open_dashboard)
cli.command("list")(listing.list_automations)
cli.command()(listing.show)
cli.command()(editing.create)
cli.command()(editing.edit)
cli.command()(editing.enable)
cli.command()(editing.disable)
cli.command("run")(control.run_now)
cli.command()(control.logs)
cli.command()(control.stop)
cli.command("follow-up")(control.follow_up)
cli.command("runs")(history.list_runs)
cli.command()(history.status)
cli.command()(history.inbox)
cli.command()(history.findings)
cli.command()(control.approve)
cli.command()(control.deny)
cli.command()(changes.diff)
cli.add_typer(changes.commands, name="change")
cli.command()(files.apply)
cli.command()(files.schema)
cli.command("import")(sharing.import_files)
cli.command()(sharing.export)
cli.command()(checking.check)
cli.command("next")(checking.next_times)
cli.command()(serving.mcp)
cli.command()(maintenance.doctor)
cli.command()(maintenance.backup)
cli.command()(serving.worker)
cli.command("move-to-postgres")(maintenance.move_to_postgres)
cli.add_typer(agents.commands, name="agents")
cli.add_typer(secrets.commands, name="secret")
cli.add_typer(service.commands, name="service")


@cli.callback(invoke_without_command=True)
def dawnrun(
    context: typer.Context,
    port: Port = DEFAULT_PORT,
    no_browser: NoBrowser = False,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run coding agents on a schedule. With no command, the same as `serve`."""
    if show_version:
        typer.echo(f"dawnrun {version('dawnrun')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        serve(port, no_browser)


def main() -> None:
    try:
        cli(prog_name="dawnrun")
    except Problem as problem:
        remark(str(problem))
        sys.exit(EXIT_CODES.get(type(problem), Exit.FAILED))
