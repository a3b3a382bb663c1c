"""The public interface, and what users have stored, in forms that compare across releases."""

from pathlib import Path

import typer.main

from app.cli.main import cli
from app.system.settings import Settings

RELEASES = Path(__file__).parent


def command_line(command=None, name="dawnrun"):
    """Each command's options, and its arguments by position, with whether they are required."""
    command = command or typer.main.get_command(cli)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = {flag: each.required for each in command.params if each not in arguments for flag in each.opts}
    found = {
        name: options | {f"argument {number}": each.required for number, each in enumerate(arguments, 1)}
    }
    for word, inner in getattr(command, "commands", {}).items():
        found |= command_line(inner, f"{name} {word}")
    return found


def setting_names():
    return sorted(Settings.model_fields)


def everything_stored(api):
    automations, runs = api.read("/automations")["items"], api.read("/runs")["items"]
    return {
        "automations": {
            str(each["id"]): each | api.read(f"/automations/{each['id']}/notes") for each in automations
        },
        "findings": {str(each["id"]): each for each in api.read("/findings")["items"]},
        "runs": {
            str(run["id"]): run
            | {
                "events": api.read(f"/runs/{run['id']}/events")["items"],
                "diff": api.get(f"/runs/{run['id']}/diff").text,
            }
            for run in runs
        },
    }


def lost(old, new, where=""):
    """What `new` lacks or has changed. It may add keys anywhere."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [loss for key in old for loss in lost(old[key], new.get(key, ...), f"{where}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            loss
            for at, pair in enumerate(zip(old, new, strict=True))
            for loss in lost(*pair, f"{where}/{at}")
        ]
    return [] if old == new else [where]


def api_breaks(old, new, where=""):
    """As `lost`, but wording is free, lists of choices may grow, and no input may become required."""
    if isinstance(old, dict) and isinstance(new, dict):
        wording = (
            () if where.endswith("/properties") else ("description", "summary", "title", "info", "required")
        )
        breaks = [
            each
            for key in old.keys() - wording
            for each in api_breaks(old[key], new.get(key, ...), f"{where}/{key}")
        ]
        takes_input = old.get("additionalProperties") is False
        if takes_input and not set(new.get("required", ())) <= set(old.get("required", ())):
            breaks.append(f"{where}/required")
        if _required_parameters(new) - _required_parameters(old):
            breaks.append(f"{where}/parameters")
        return breaks
    if isinstance(old, list) and isinstance(new, list):
        return [
            f"{where}/{at}"
            for at, item in enumerate(old)
            if all(api_breaks(item, other, where) for other in new)
        ]
    return [] if old == new else [where]


def _required_parameters(operation):
    return {each["name"] for each in operation.get("parameters", ()) if each.get("required")}
