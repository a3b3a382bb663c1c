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
    results = [_check_file(file) for file in files]
    for file, result in zip(files, results, strict=True):
        say(json.dumps(result) if as_json else _in_words(file, result))
    if any("error" in result for result in results):
        raise typer.Exit(1)


def _check_file(file: Path) -> dict[str, Any]:
    try:
        blueprint = read_blueprint_file(file)
    except BlueprintRefused as refusal:
        return {"error": refusal.code, "message": str(refusal)}
    except OSError as error:
        return {"error": "unreadableFile", "message": f"{file}: {error.strerror}. Check the path."}
    return vars(blueprint) | {"trigger": blueprint.trigger.model_dump(mode="json", exclude_none=True)}


def _in_words(file: Path, result: dict[str, Any]) -> str:
    if "error" in result:
        return f"{result['message']} ({result['error']})"
    return "\n".join([f"{file}: ok", *(f"  warning: {warning}" for warning in result["warnings"])])
