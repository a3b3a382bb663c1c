"""Imports and exports blueprints, which hold only the name, the prompt and the schedule."""

import re
from collections.abc import Iterable

from app.context import Context
from app.core import automation_files
from app.core.blueprints import SUFFIX, Blueprint, BlueprintFile, read_blueprint, write_blueprint
from app.core.definition import Definition
from app.core.problems import Conflict, Invalid
from app.core.text.secrets import Mask

# Browsers name a second download `x.automation (1).md`, `x.automation(1).md` or `x.automation-2.md`.
_FILE_NAME = re.compile(r"\.automation([ (_-][^.]*)?\.md$", re.IGNORECASE)


def read_file(data: bytes, *, file_name: str) -> Blueprint:
    if file_name.lower().endswith(automation_files.SUFFIX):
        raise Invalid(f"{file_name} can grant permissions, so only `dawnrun apply` reads it. Use a terminal.")
    if not _FILE_NAME.search(file_name):
        raise Invalid(f"{file_name} is not an automation. Choose a file whose name ends in {SUFFIX}.")
    return read_blueprint(data, file_name=file_name)


def export(ctx: Context, definition: Definition, *, needs_review: bool) -> tuple[BlueprintFile, str | None]:
    """Returns the blueprint, and a notice of any end date that it cannot carry."""
    require_exportable(definition, [definition.name, definition.prompt], Mask(ctx.secrets()))
    if needs_review:
        raise Conflict(
            "An agent wrote it, which a blueprint cannot say. Review it in the dashboard, and save it."
        )
    zone, end = ctx.clock.zone(), definition.ends_at
    file = write_blueprint(definition.name, definition.prompt, definition.trigger, machine_zone=zone)
    fix = "a blueprint cannot hold one. Set it again after importing."
    return file, f"The end date, {end.astimezone(zone):%Y-%m-%d}, stays behind: {fix}" if end else None


def require_exportable(definition: Definition, texts: Iterable[str], mask: Mask) -> None:
    """Refuses a cloud automation, and a known secret in the texts that would be written."""
    if definition.cloud:
        raise Conflict(
            "A cloud automation lives on GitHub and cannot be exported. Duplicate it as a local one."
        )
    if any(map(mask.finds, texts)):
        raise Conflict("It holds the value of a secret. Take that out, and name the secret under `secrets`.")
