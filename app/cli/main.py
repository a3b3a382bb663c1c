"""The `dawnrun` command."""

import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from app.cli.terminal import DEFAULT_PORT, Exit, NoBrowser, Port, importing, remark
from app.core.problems import Conflict, NoServer, NotFound, Problem

EXIT_CODES = {NoServer: Exit.NO_SERVER, NotFound: Exit.NOT_FOUND, Conflict: Exit.NOT_ALLOWED}

# Where each is in this package. Only the one that is run is imported, since imports are most of its time.
COMMANDS = {
    "serve": "serving:serve",
    "open": "automations.listing:open_dashboard",
    "list": "automations.listing:list_automations",
    "show": "automations.listing:show",
    "create": "automations.editing:create",
    "edit": "automations.editing:edit",
    "enable": "automations.editing:enable",
    "disable": "automations.editing:disable",
    "run": "runs.control:run_now",
    "logs": "runs.control:logs",
    "stop": "runs.control:stop",
    "follow-up": "runs.control:follow_up",
    "runs": "runs.history:list_runs",
    "status": "runs.history:status",
    "inbox": "runs.history:inbox",
    "findings": "runs.history:findings",
    "approve": "runs.control:approve",
    "deny": "runs.control:deny",
    "diff": "runs.changes:diff",
    "change": "runs.changes:commands",
    "apply": "automations.files:apply",
    "schema": "automations.files:schema",
    "import": "automations.sharing:import_files",
    "export": "automations.sharing:export",
    "check": "checking:check",
    "next": "checking:next_times",
    "mcp": "serving:mcp",
    "doctor": "maintenance:doctor",
    "backup": "maintenance:backup",
    "worker": "serving:worker",
    "move-to-postgres": "maintenance:move_to_postgres",
    "agents": "maintenance:agent_commands",
    "secret": "secrets:commands",
    "service": "service:commands",
}


def command_line(only: str | None = None) -> typer.Typer:
    """Builds the command line with one command, or with all if `only` names none."""
    cli = typer.Typer(name="dawnrun", pretty_exceptions_enable=False, rich_markup_mode=None)
    cli.callback(invoke_without_command=True)(dawnrun)
    for name in [only] if only in COMMANDS else COMMANDS:
        command = _load(name)
        if isinstance(command, typer.Typer):
            cli.add_typer(command, name=name)
        else:
            cli.command(name)(command)
    return cli


def _load(name: str) -> Any:
    with importing():
        return resolve_name(f"{__package__}.{COMMANDS[name]}")


def dawnrun(
    context: typer.Context,
    port: Port = DEFAULT_PORT,
    no_browser: NoBrowser = False,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run coding agents on a schedule. With no command, the same as `serve`."""
    if show_version:
        from importlib import metadata

        typer.echo(f"dawnrun {metadata.version('dawnrun')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        _load("serve")(port, no_browser)


def main() -> None:
    try:
        command_line(*sys.argv[1:2])(prog_name="dawnrun")
    except Problem as problem:
        remark(str(problem))
        sys.exit(EXIT_CODES.get(type(problem), Exit.FAILED))


# Python frees each 16 KiB chunk of its stack as soon as it is empty, so a loop at a chunk's end maps memory
# on every call. That took a seventh of the server's start. A large frame gets a chunk with room for the rest.
main.__code__ = main.__code__.replace(co_stacksize=2**15)
