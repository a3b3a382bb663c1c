"""`dawnrun check` and `next`, which try a blueprint or a cron expression with no server."""

import json
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from app.cli.terminal import say
from app.core.blueprints import BlueprintRefused
from app.core.fields import find_zone
from app.core.problems import Invalid
from app.core.schedule.cron import Cron
from app.library.files import read_blueprint_file
from app.system.clock import machine_zone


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


def next_times(
    expression: Annotated[str, typer.Argument(help="Five cron fields, in quotes.")],
    zone: Annotated[str | None, typer.Option(help="An IANA time zone; this machine's by default.")] = None,
    after: Annotated[str | None, typer.Option(help="An ISO 8601 time; now by default.")] = None,
    count: Annotated[int, typer.Option(min=1, help="How many times to print.")] = 5,
) -> None:
    """Print the next times at which a cron expression fires."""
    cron = Cron.parse(expression)
    local = machine_zone() if zone is None else find_zone(zone)
    start = datetime.now(UTC) if after is None else _parse_time(after, local)
    try:
        for slot in islice(cron.upcoming(start, local), count):
            typer.echo(slot.astimezone(local).isoformat())
    except (OverflowError, ValueError):
        raise Invalid("The times fall outside the years 1 to 9999. Change --after or --count.") from None


def _parse_time(text: str, zone: ZoneInfo) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(
            f"--after can't read {text[:40]!r}. Write an ISO 8601 time, such as 2027-01-08T10:00:00+01:00."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
