"""Imports and exports blueprints, which hold only the name, the prompt and the schedule."""

from app.automations import editing
from app.automations.drafts import draft_from
from app.context import Context
from app.core.blueprints import SUFFIX, Blueprint, BlueprintFile, read_blueprint, write_blueprint
from app.core.definition import SCRIPT_AGENT
from app.core.problems import Conflict, Invalid
from app.library.templates import starter
from app.runs import queue
from app.store.tables import Run


def read_file(data: bytes, *, file_name: str) -> Blueprint:
    if not file_name.lower().endswith(SUFFIX):
        raise Invalid(f"{file_name} is not an automation. Choose a file whose name ends in {SUFFIX}.")
    return read_blueprint(data, file_name=file_name)


def export(ctx: Context, automation_id: int) -> BlueprintFile:
    definition = editing.find(ctx, automation_id).definition
    if definition.cloud:
        raise Conflict(
            "A cloud automation lives on GitHub and cannot be exported. Duplicate it as a local one."
        )
    return write_blueprint(
        definition.name, definition.prompt, definition.trigger, machine_zone=ctx.clock.zone()
    )


def run_starter(ctx: Context, workspace: str) -> Run:
    """Saves the starter template, disabled, and runs it once. It gives a first result without a model."""
    draft = draft_from(starter()).changed(agent=SCRIPT_AGENT, workspace=workspace)
    return queue.run_now(ctx, editing.create(ctx, draft).id).run
