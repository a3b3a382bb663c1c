"""Finds the server, and the automation or run that an argument names."""

from typing import TYPE_CHECKING, Annotated

import typer

from app.core.problems import NotFound, Problem

if TYPE_CHECKING:
    from app.system.client import Client, Json


def connect() -> "Client":
    from app.system.client import Client, UserEndpoint
    from app.system.settings import load_settings

    return Client(UserEndpoint(load_settings()))


def connect_to_change() -> "Client":
    """Returns a client for a command that changes something, or raises inside a run.

    It checks before connecting, because in the sandbox it would seem that no server is running.
    """
    from app.system.process.ancestry import require_outside_a_run

    require_outside_a_run()
    return connect()


def complete_name(incomplete: str) -> list[str]:
    try:
        names = {automation["name"] for automation in connect().each("/automations")}
    except Problem:
        return []
    return sorted(name for name in names if name.startswith(incomplete) and name.isprintable())


NAME_HELP = "An automation's name, or id:N."
RUN_HELP = "A run's number, or an automation's name or id:N."
Name = Annotated[str, typer.Argument(help=NAME_HELP, autocompletion=complete_name)]


def find_automation(client: "Client", typed: str) -> "Json":
    if typed.startswith("id:") and _is_number(typed[3:]):
        return client.get(f"/automations/{typed[3:]}")
    everything = list(client.each("/automations"))
    found = [each for each in everything if typed in (each["name"], str(each["id"]))]
    found = found or [each for each in everything if each["name"].casefold() == typed.casefold()]
    if not found:
        raise NotFound(f"There is no automation named {typed!r}. `dawnrun list` shows them all.")
    if len(found) > 1:
        choices = ", ".join(f"id:{each['id']}" for each in found)
        raise NotFound(f"{typed!r} could mean {len(found)} automations. Write one of {choices}.")
    return found[0]


def find_run(client: "Client", typed: str | None) -> "Json":
    """Finds a run by its number, or else the active or latest run of the named automation, or of any."""
    if typed is not None and _is_number(typed):
        return client.get(f"/runs/{typed}")
    automation_id = None if typed is None else find_automation(client, typed)["id"]
    # Active runs come first, because a slot skipped for overlap is newer than the run that it overlapped.
    for status in ("running", "pending", None):
        if run := client.latest_run(automation_id, status=status):
            return run
    raise NotFound("There is no run yet. Start one with `dawnrun run NAME`.")


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal()
