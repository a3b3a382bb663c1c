"""`dawnrun create`, `edit`, `enable` and `disable`."""

from contextlib import nullcontext
from typing import Annotated, Any

import typer

from app.cli.automations import options
from app.cli.automations.listing import next_run_of, one_or_all, state_of
from app.cli.automations.options import changes_by_editor
from app.cli.completion import complete_template
from app.cli.lookup import Name, Named, find_named
from app.cli.terminal import AsJson, answer, remark
from app.system.client import Client, Json, connect_to_change


def create(
    name: options.NewName = None,
    prompt: options.Prompt = None,
    agent: options.Agent = None,
    workspaces: options.Workspaces = None,
    cron: options.CronExpression = None,
    template: Annotated[
        str | None, typer.Option(help="Start from this template.", autocompletion=complete_template)
    ] = None,
    settings: options.Settings = None,
    enabled: Annotated[bool, typer.Option("--enable", help="Let it run by its trigger at once.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create an automation. With several workspaces, create a group."""
    client = connect_to_change()
    fields = options.given_fields({}, settings, cron=cron, name=name, prompt=prompt, agent=agent)
    if not (template or "prompt" in fields):
        raise typer.BadParameter("Give --prompt, or --template.")
    fields |= ({"template": template} if template else {}) | ({"enabled": True} if enabled else {})
    folders = options.full_paths(workspaces or (), host=fields.get("host"))
    if len(folders) > 1:
        saved = client.change("POST", "/groups", fields | {"workspaces": folders}).json()["members"]
    else:
        target = {"workspace": folders[0]} if folders else {}
        saved = [client.change("POST", "/automations", fields | target).json()]
    _report(saved, "Created {title} as id:{id}. It is {state}.", as_json=as_json)


def edit(
    name: Name,
    new_name: options.NewName = None,
    prompt: options.Prompt = None,
    agent: options.Agent = None,
    workspaces: options.Workspaces = None,
    cron: options.CronExpression = None,
    settings: options.Settings = None,
    as_json: AsJson = False,
) -> None:
    """Change an automation, or a group and its members. With no option, open it in $EDITOR."""
    client = connect_to_change()
    found = find_named(client, name)
    shown = client.get(found.path)
    present = shown["settings"] if found.is_group else shown
    changes = options.given_fields(present, settings, cron=cron, name=new_name, prompt=prompt, agent=agent)
    if folders := options.full_paths(workspaces or (), host=changes.get("host", present["host"])):
        if len(folders) > 1 and not found.is_group:
            raise typer.BadParameter("It is not a group. Add folders in the dashboard, or create a group.")
        changes |= {"workspaces": folders} if found.is_group else {"workspace": folders[0]}
    with nullcontext(changes) if changes else changes_by_editor(present) as typed:
        saved = _patch(client, found, {"revision": shown["revision"]} | typed) if typed else found.automations
    still_in = {each["id"] for each in saved}
    for each in found.automations:
        if each["id"] not in still_in:
            remark(f"{each['title']} has left the group, and is disabled.")
    words = "Saved {title}. It is {state}." if typed else "Nothing was changed in {title}."
    _report(saved, words, as_json=as_json)


def enable(name: Name, as_json: AsJson = False) -> None:
    """Let an automation run by its trigger."""
    _set_enabled(name, enabled=True, as_json=as_json)


def disable(name: Name, as_json: AsJson = False) -> None:
    """Keep an automation from running by its trigger."""
    _set_enabled(name, enabled=False, as_json=as_json)


def _set_enabled(name: str, *, enabled: bool, as_json: bool) -> None:
    client = connect_to_change()
    saved = _patch(client, find_named(client, name), {"enabled": enabled})
    _report(saved, "{title} is {state}.", as_json=as_json)


def _patch(client: Client, found: Named, changes: dict[str, Any]) -> list[Json]:
    saved = client.change("PATCH", found.path, changes).json()
    return list(saved["members"]) if found.is_group else [saved]


def _report(saved: list[Json], words: str, *, as_json: bool) -> None:
    lines = [
        words.format(title=each["title"], id=each["id"], state=state_of(each))
        + (f" Next run: {next_run_of(each)}." if each["next_run_at"] else "")
        for each in saved
    ]
    for warning in {each["warning"] for each in saved} - {None}:
        remark(warning)
    answer(one_or_all(saved), "\n".join(lines), as_json=as_json)
