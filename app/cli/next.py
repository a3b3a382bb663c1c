"""`dawnrun next`: when a cron expression would fire."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from app.core.fields import find_zone
from app.core.problems import Invalid
from app.core.schedule.cron import Cron
from app.system.clock import machine_zone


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
