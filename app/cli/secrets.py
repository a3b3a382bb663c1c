"""`dawnrun secret set`, `list` and `remove`."""

import sys
from typing import Annotated

import typer

from app.cli.completion import completer
from app.cli.terminal import AsJson, answer, text_or_input
from app.core.problems import Invalid
from app.system.client import connect, connect_to_change

commands = typer.Typer(help="Store the values that automations name under `secrets`.", no_args_is_help=True)

_complete = completer(lambda client: ((each["name"], "") for each in client.each("/secrets")))
Name = Annotated[str, typer.Argument(help="The variable that runs get it in.", autocompletion=_complete)]


@commands.command("set")
def set_secret(name: Name, as_json: AsJson = False) -> None:
    """Store a secret. Its value is asked for, or read from standard input."""
    client, path = connect_to_change(), _path_of(name)
    if sys.stdin.isatty() and {"name": name} in client.each("/secrets"):
        typer.confirm(f"{name} has a value, which cannot be brought back. Replace it?", abort=True, err=True)
    # Never an argument, which the shell's history and the list of processes would show.
    value = typer.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else text_or_input("-")
    answer(client.change("PUT", path, {"value": value}).json(), f"Stored {name}.", as_json=as_json)


@commands.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names. No command prints a value."""
    secrets = list(connect().each("/secrets"))
    answer(secrets, "\n".join(each["name"] for each in secrets) or "There is no secret.", as_json=as_json)


@commands.command()
def remove(name: Name, as_json: AsJson = False) -> None:
    """Delete a secret. An automation that still names it will fail."""
    connect_to_change().change("DELETE", _path_of(name))
    answer({"name": name}, f"Removed {name}.", as_json=as_json)


def _path_of(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        # It may be NAME=VALUE, so it is not repeated.
        raise Invalid("Give only the secret's name, in letters, digits and underscores, such as NPM_TOKEN.")
    return f"/secrets/{name}"
