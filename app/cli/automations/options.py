"""How `create` and `edit` get an automation's fields: from options, or from the user's editor."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.automations.listing import definition_of
from app.cli.completion import complete_agent
from app.cli.terminal import remark, text_or_input
from app.core.automation_files import SUFFIX
from app.core.automation_files.reading import read_entries
from app.core.automation_files.writing import Described, write_file
from app.core.definition import Definition, differing_fields
from app.core.problems import Invalid, Problem
from app.system.client import Json


def _complete_field(incomplete: str) -> list[str]:
    return [f"{name}=" for name in Definition.model_fields if name.startswith(incomplete)]


NewName = Annotated[str | None, typer.Option("--name", help="Its name.")]
Prompt = Annotated[str | None, typer.Option(help="What it is to do. With -, standard input.")]
Agent = Annotated[str | None, typer.Option(help="The agent that runs it.", autocompletion=complete_agent)]
Workspaces = Annotated[
    list[Path] | None, typer.Option("--workspace", help="The folder it runs in. Repeat it for a group.")
]
CronExpression = Annotated[str | None, typer.Option("--cron", metavar="EXPR", help="Its schedule.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Any field of the API, such as isolation=worktree or trigger.time=09:00. Repeat it for more.",
        autocompletion=_complete_field,
    ),
]


def given_fields(
    present: Mapping[str, Any], settings: Sequence[str] | None, *, cron: str | None, **named: str | None
) -> dict[str, Any]:
    """Returns the fields to send. Setting a part of one, such as `trigger.time`, keeps its other parts."""
    fields: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
    if "prompt" in fields:
        fields["prompt"] = text_or_input(fields["prompt"])
    pairs = [("trigger.kind", "cron"), ("trigger.expression", cron)] if cron else []
    pairs += map(_name_and_value, settings or ())
    # A new kind of trigger drops the old one's parts, so it goes before the parts that are given with it.
    for path, value in sorted(pairs, key=lambda pair: pair[0] != "trigger.kind"):
        name, _, part = path.partition(".")
        whole = fields.get(name, present.get(name))
        keeps_parts = isinstance(whole, dict) and (path != "trigger.kind" or whole.get("kind") == value)
        fields[name] = (dict(whole or {}) if keeps_parts else {}) | {part: value} if part else value
    return fields


def full_paths(workspaces: Sequence[Path], *, host: str | None) -> list[str]:
    """Makes the paths absolute, unless they are another host's."""
    is_here = host in (None, "local")
    return [
        str(each.absolute() if is_here and not str(each).startswith("~") else each) for each in workspaces
    ]


def _name_and_value(setting: str) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    if not (name and equals):
        raise typer.BadParameter(f"Write {setting[:60]!r} as FIELD=VALUE.", param_hint="--set")
    # The server converts text to numbers and switches, so `check_command=true` can stay a command.
    if value == "null" or value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return name, json.loads(value)
    return name, value


@contextmanager
def changes_by_editor(present: Json) -> Iterator[dict[str, Any]]:
    """Yields the fields that the user changed. If they are not saved, the edited file is kept."""
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise typer.BadParameter("Say what to change, such as with --prompt or --set, or set $EDITOR.")
    shown = definition_of(present)
    file = Path(tempfile.mkdtemp(prefix="dawnrun-edit-"), f"{present.get('id', 'group')}{SUFFIX}")
    file.write_bytes(write_file(Described(shown)).encode())
    try:
        # As in git, the variable may hold arguments, such as `code --wait`.
        if code := subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "sh", file]):
            raise Problem(f"The editor exited with code {code}, so nothing was saved.")
        edited = _read(file)
        yield edited.model_dump(mode="json", include=set(differing_fields(shown, edited)))
    except Problem:
        remark(f"Your text is kept in {file}.")
        raise
    shutil.rmtree(file.parent)


def _read(file: Path) -> Definition:
    try:
        entry, *_ = read_entries(file.read_bytes(), file=str(file))
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Edit it again.") from None
    if entry.group or entry.template or entry.follows:
        raise Invalid("Only `dawnrun apply` reads `workspaces`, `template` and `automation`. Remove it.")
    return Definition.read(entry.fields)
