"""`dawnrun check`: whether blueprint files would import."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.terminal import say
from app.core.blueprints import BlueprintRefused
from app.library.templates import read_blueprint_file


def check(
    files: Annotated[list[Path], typer.Argument(readable=False, help="The .automation.md files.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a file.")] = False,
) -> None:
    """Read blueprints, and exit with 1 if any is refused."""
    verdicts = [_verdict(file) for file in files]
    for file, verdict in zip(files, verdicts, strict=True):
        say(json.dumps(verdict) if as_json else _in_words(file, verdict))
    if any("error" in verdict for verdict in verdicts):
        raise typer.Exit(1)


def _verdict(file: Path) -> dict[str, Any]:
    try:
        blueprint = read_blueprint_file(file)
    except BlueprintRefused as refusal:
        return {"error": refusal.code, "message": str(refusal)}
    except OSError as error:
        return {"error": "unreadableFile", "message": f"{file}: {error.strerror}. Check the path."}
    return vars(blueprint) | {"trigger": blueprint.trigger.model_dump(mode="json", exclude_none=True)}


def _in_words(file: Path, verdict: dict[str, Any]) -> str:
    if "error" in verdict:
        return f"{verdict['message']} ({verdict['error']})"
    return "\n".join([f"{file}: ok", *(f"  warning: {warning}" for warning in verdict["warnings"])])
