"""Imports and exports blueprints, which hold only the name, the prompt and the schedule."""

import re

from app.automations import drafts, editing
from app.context import Context
from app.core import automation_files
from app.core.blueprints import SUFFIX, Blueprint, BlueprintFile, read_blueprint, write_blueprint
from app.core.definition import LOCAL_HOST, SCRIPT_AGENT, Definition
from app.core.permissions.actions import SandboxKind
from app.core.problems import Conflict, Invalid
from app.hosts import inventory
from app.library.templates import starter
from app.runs import queue
from app.store.tables import Run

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
    if definition.cloud:
        raise Conflict(
            "A cloud automation lives on GitHub and cannot be exported. Duplicate it as a local one."
        )
    if needs_review:
        raise Conflict(
            "An agent wrote it, which a blueprint cannot say. Review it in the dashboard, and save it."
        )
    zone, end = ctx.clock.zone(), definition.ends_at
    file = write_blueprint(definition.name, definition.prompt, definition.trigger, machine_zone=zone)
    fix = "a blueprint cannot hold one. Set it again after importing."
    return file, f"The end date, {end.astimezone(zone):%Y-%m-%d}, stays behind: {fix}" if end else None


def run_starter(ctx: Context, workspace: str) -> Run:
    """Saves the starter template, disabled, and runs it once. It gives a first result without a model.

    The script is Dawnrun's own, so on a machine with no sandbox it runs without one, as its button says.
    """
    sandbox = SandboxKind.STRICT if inventory.sandbox(ctx, LOCAL_HOST).enforced else SandboxKind.OFF
    draft = drafts.from_blueprint(starter()).changed(agent=SCRIPT_AGENT, workspace=workspace, sandbox=sandbox)
    return queue.run_now(ctx, editing.create(ctx, draft).id).run
