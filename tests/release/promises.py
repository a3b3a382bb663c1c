"""The public interface, and what users have stored, in forms that compare across releases."""

from pathlib import Path

import typer.main

from app.cli import main
from app.system.settings import Settings

RELEASES = Path(__file__).parent
# The ends of names that were removed on purpose. Each has its upgrade step in the changelog.
GIVEN_UP = (".sandbox=writes",)


def command_line(command=None, name="dawnrun"):
    """Each command's options, and its arguments by position, with whether they are required."""
    command = command or typer.main.get_command(main.command_line())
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


def api_names(document):
    """Each route of an OpenAPI document, with its names: statuses, parameters, fields and their choices.

    `query.limit`, `body.trigger.kind=daily` and `answer.items.id` are such names. A `!` marks an input
    that is required. Defaults, limits and wording are left out, since they may change.
    """

    def names_in(schema, path):
        if reference := schema.get("$ref"):
            schema = document["components"]["schemas"][reference.rpartition("/")[2]]
        choices = schema.get("enum", [schema["const"]] if "const" in schema else [])
        yield from (f"{path}={choice}" for choice in choices)
        for inner in filter(None, [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]):
            yield from names_in(inner, path)
        for name, inner in schema.get("properties", {}).items():
            is_required = path == "body" and name in schema.get("required", ())
            yield from (f"{path}.{name}{mark}" for mark in {"", "!" * is_required})
            yield from names_in(inner, f"{path}.{name}")

    def names_of(operation):
        for each in operation.get("parameters", ()):
            if each["in"] == "query":
                yield from (f"query.{each['name']}{mark}" for mark in {"", "!" * each["required"]})
                yield from names_in(each["schema"], f"query.{each['name']}")
        yield from operation["responses"]
        answers = [("answer", each) for status, each in operation["responses"].items() if status < "300"]
        for path, holder in [("body", operation.get("requestBody", {})), *answers]:
            for content in holder.get("content", {}).values():
                yield from names_in(content["schema"], path)

    return {
        f"{method.upper()} {path}": " ".join(sorted(set(names_of(operation))))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def api_breaks(old, new):
    """The names that a route has lost, and the inputs that it has come to require."""
    breaks = []
    for route, names in old.items():
        before, now = set(names.split()), set(new.get(route, "").split())
        gone = {name for name in before - now if not name.endswith(("!", *GIVEN_UP))}
        breaks += [
            f"{route}: {name}" for name in gone | {name for name in now - before if name.endswith("!")}
        ]
    return breaks
