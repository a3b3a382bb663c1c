"""`dawnrun apply` and `schema`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import AsJson, answer, remark, say
from app.core.automation_files import SUFFIX
from app.core.automation_files.schema import file_schema
from app.core.text.formatting import shorten
from app.system.client import Json, connect_to_change

# Each action's mark, and how a real apply and a dry run count it.
ACTIONS = {
    "create": ("+", "created", "to create"),
    "update": ("~", "updated", "to update"),
    "disable": ("-", "disabled", "to disable"),
    "unchanged": ("=", "unchanged", "unchanged"),
    "file_gone": ("?", "without a file", "without a file"),
}
DEFAULT = object()


def apply(
    path: Annotated[
        Path, typer.Argument(metavar="DIR", readable=False, help=f"A folder of {SUFFIX} files, or one file.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Disable those whose file has gone.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite edits from the dashboard.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make the automations what their files say. If one file has a mistake, nothing changes."""
    body = {"path": str(path.absolute()), "dry_run": dry_run, "prune": prune, "force": force}
    outcomes = connect_to_change().change("POST", "/files/apply", body).json()["automations"]
    first_created = {each["file"]: each for each in reversed(outcomes) if each["action"] == "create"}
    lines = [line for each in outcomes for line in _in_words(each, first_created.get(each["file"], each))]
    counts = Counter(each["action"] for each in outcomes)
    total = ", ".join(
        f"{counts[name]:,} {words[1 + dry_run]}" for name, words in ACTIONS.items() if counts[name]
    )
    total = f"{total}." if total else f"There is no {SUFFIX} file in {path}."
    ending = " This was a dry run, so nothing was changed." if dry_run else ""
    for warning in sorted({each["warning"] for each in outcomes} - {None}):
        remark(warning)
    answer(outcomes, "\n".join([*lines, total + ending]), as_json=as_json)


def schema(as_json: AsJson = False) -> None:
    """Print the JSON Schema for .dawnrun.md files. Editors can check the frontmatter with it."""
    say(json.dumps(file_schema(), indent=None if as_json else 2))


def _in_words(outcome: Json, first_created: Json) -> list[str]:
    action, before, kept = outcome["action"], outcome["before"], outcome["kept_edits"]
    if action == "unchanged" and not kept:
        return []
    after, lines = outcome["after"], []
    if action == "create" and outcome is not first_created:
        lines.append(f"Like {' '.join(first_created['name'].split())}, except:")
        after = _unlike(first_created["after"], after)
    lines += [
        f"{name}: {_shown(name, before[name]) + ' → ' if name in before else ''}{_shown(name, value)}"
        for name, value in after.items()
        if name in before or name != "name"
    ]
    if kept and action != "disable":
        lines.append(f"Changed outside the file, and kept: {', '.join(kept)}. --force overwrites that.")
    if action == "file_gone":
        lines.append("Its file has gone, and it is still enabled. --prune disables it.")
    heading = f"{ACTIONS[action][0]} {' '.join(outcome['name'].split())}  [{Path(outcome['file']).name}]"
    return [heading, *(f"    {line}" for line in lines)]


def _unlike(first: Json, other: Json) -> Json:
    """Returns the fields in which a new member differs from the first. Both list only what is no default."""
    return {name: other.get(name, DEFAULT) for name in other | first if other.get(name) != first.get(name)}


def _shown(name: str, value: object) -> str:
    """Returns a value as JSON. Only the prompt is cut, since any other field may grant something."""
    if value is DEFAULT:
        return "the default"
    return json.dumps(shorten(str(value), 70) if name == "prompt" else value, ensure_ascii=False)
