"""Finds the automation, group or run that an argument names."""

from typing import Annotated, NamedTuple

import typer

from app.cli.completion import complete_name, complete_run
from app.core.groups import possible_titles
from app.core.problems import NotFound
from app.system.client import Client, Json

NAME_HELP = "An automation's or a group's name, or id:N."
RUN_HELP = "A run's number, or an automation's name or id:N."
WhichName = typer.Argument(help=NAME_HELP, autocompletion=complete_name)
WhichRun = typer.Argument(help=RUN_HELP, autocompletion=complete_run)
Name = Annotated[str, WhichName]


class Named(NamedTuple):
    """What an argument names: one automation, or a group with its members."""

    # Its route in the API.
    path: str
    automations: list[Json]

    @property
    def is_group(self) -> bool:
        return self.path.startswith("/groups/")


def find_named(client: Client, typed: str) -> Named:
    if typed.startswith("id:") and is_number(typed[3:]):
        return Named(path := f"/automations/{typed[3:]}", [client.get(path)])
    everything = list(client.each("/automations"))
    for fold in (str, str.casefold):
        groups = {each["group_id"] for each in everything if fold(typed) in map(fold, _group_names(each))}
        ones = [each for each in everything if fold(typed) in map(fold, _own_names(each))]
        # The members of a group share its name, which then means the group.
        if not (groups or ones):
            ones = [each for each in everything if fold(typed) == fold(each["name"])]
        choices = [f"group:{each}" for each in groups]
        choices += [
            f"id:{each['id']}" + (f" for {each['title']}" if each["title"] != each["name"] else "")
            for each in ones
        ]
        if len(choices) > 1:
            raise NotFound(
                f"{typed!r} could mean {len(choices)} automations. Write one of {', '.join(choices)}."
            )
        if ones:
            return Named(f"/automations/{ones[0]['id']}", ones)
        if groups:
            return Named(
                f"/groups/{min(groups)}", [each for each in everything if each["group_id"] in groups]
            )
    raise NotFound(f"There is no automation named {typed!r}. `dawnrun list` shows them all.")


def _group_names(automation: Json) -> list[str]:
    return [automation["group_name"], f"group:{automation['group_id']}"] if automation["group_id"] else []


def _own_names(automation: Json) -> list[str]:
    name, title = automation["name"], automation["title"]
    return [
        str(automation["id"]),
        *([name] if title == name else possible_titles(name, automation["workspace"])),
    ]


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
    return [None] if typed is None else [each["id"] for each in find_named(client, typed).automations]


def is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal()
