"""Routes that detect and try the dialog's setup and check commands."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx
from app.automations import trials
from app.automations.validation import commands_as_fields
from app.context import Context
from app.core.permissions.actions import Permission
from app.core.problems import Problem
from app.core.projects.commands import DetectedCommands
from app.hosts import inventory
from app.store import runs, sessions
from app.web.dialog.form import DialogForm, SubmittedForm, in_the_forms_units
from app.web.rendering import fragment

router = APIRouter(prefix="/dialog")


def fields_of(ctx: Context, form: DialogForm) -> dict[str, Any]:
    """Returns the form's fields, detecting again any command that the user has not edited.

    The user may submit the form before the detected commands have arrived in it.
    """
    names = form.unedited_command_fields()
    found = commands_as_fields(_detect(ctx, form) or DetectedCommands()) if names else {}
    return form.fields(ctx.clock.zone(), **{name: found[name] for name in names})


@router.post("/commands")
def show_detected(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    return fragment(request, "dialog/detected_update.html", found=_detect(ctx, form))


@router.post("/trials")
def start_trial(request: Request, ctx: Ctx, form: SubmittedForm) -> Response:
    with in_the_forms_units():
        trial = trials.start(ctx, fields_of(ctx, form))
    return show_trial(request, ctx, trial.id)


@router.get("/trials/{run_id:int}")
def show_trial(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        run, window = runs.get(tx, run_id), sessions.window(tx, run_id)
    return fragment(request, "dialog/trial_update.html", run=run, run_id=run_id, window=window)


def _detect(ctx: Context, form: DialogForm) -> DetectedCommands | None:
    may_edit = form.text("permission") != Permission.READ_ONLY
    if form.workspace and may_edit and form.text("isolation") in ("worktree", "branch"):
        # Half-typed paths are normal here. Saving says what is wrong with one.
        with suppress(Problem):
            return inventory.detect_commands(ctx, form.host, form.workspace, form.optional("base_branch"))
    return None
