"""Finds the automation, group or run that an argument names."""

from typing import Annotated

import typer

from app.cli.completion import complete_name, complete_run
from app.core.groups import title_of
from app.core.problems import NotFound
from app.system.client import Client, Json

NAME_HELP = "An automation's or a group's name, or id:N."
RUN_HELP = "A run's number, or an automation's name or id:N."
WhichName = typer.Argument(help=NAME_HELP, autocompletion=complete_name)
WhichRun = typer.Argument(help=RUN_HELP, autocompletion=complete_run)
Name = Annotated[str, WhichName]


def find_automations(client: Client, typed: str) -> list[Json]:
    """Returns the one automation that is meant, or the members of the group that is."""
    if typed.startswith("id:") and is_number(typed[3:]):
        return [client.get(f"/automations/{typed[3:]}")]
    named = [(each, (each["name"], title_of(each))) for each in client.each("/automations")]
    found = [each for each, names in named if typed in (*names, str(each["id"]))]
    found = found or [each for each, names in named if typed.casefold() in map(str.casefold, names)]
    if not found:
        raise NotFound(f"There is no automation named {typed!r}. `dawnrun list` shows them all.")
    if len({each["group_id"] or each["id"] for each in found}) > 1:
        choices = ", ".join(f"id:{each['id']}" for each in found)
        raise NotFound(f"{typed!r} could mean {len(found)} automations. Write one of {choices}.")
    return found


def find_run(client: Client, typed: str | None) -> Json:
    """Finds a run by its number, or else the active or latest run of what is named, or of any automation."""
    if typed is not None and is_number(typed):
        return client.get(f"/runs/{typed}")
    ids = automation_ids(client, typed)
    # Active runs come first, because a slot skipped for overlap is newer than the run that it overlapped.
    for status in ("running", "pending", None):
        if found := [run for each in ids if (run := client.latest_run(each, status=status))]:
            return max(found, key=lambda run: int(run["id"]))
    raise NotFound("There is no run yet. Start one with `dawnrun run NAME`.")


def automation_ids(client: Client, typed: str | None) -> list[int | None]:
    """Returns the values for the API's filter `automation_id`. With no name, that is no filter."""
    return [None] if typed is None else [each["id"] for each in find_automations(client, typed)]


def is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal()
