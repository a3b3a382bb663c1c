"""The `dawnrun` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli.check import check
from app.cli.next import next_times
from app.cli.serve import DEFAULT_PORT, NoBrowser, Port, serve
from app.core.problems import Problem

cli = typer.Typer(name="dawnrun", pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command()(serve)
cli.command("next")(next_times)
cli.command()(check)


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
        sys.exit(str(problem))
