"""Tries a setup and a check command in a new worktree, with no agent. A trial is a run of no automation."""

from collections.abc import Mapping
from typing import Any

from app.automations.validation import validated
from app.context import Context
from app.core.applicability import applying_only
from app.core.definition import SCRIPT_AGENT, Definition, Isolation, Place, Rights
from app.core.permissions.actions import Permission
from app.core.problems import Invalid
from app.core.runs.statuses import Cause
from app.runs.queue import require_not_paused
from app.store import runs
from app.store.tables import Run

FIELDS = (*Place.model_fields, *Rights.model_fields, "check_timeout_seconds")


def start(ctx: Context, fields: Mapping[str, Any]) -> Run:
    """Queues a trial. It uses only those of an automation's fields that affect how the commands run."""
    draft = Definition.read({name: fields[name] for name in FIELDS if name in fields} | {"prompt": "Trial"})
    if not (draft.setup_command or draft.check_command):
        raise Invalid("There is nothing to try. Give a setup or a check command.", field="check_command")
    # A script cannot ask, and the two levels have the same sandbox.
    permission = Permission.EDIT if draft.permission is Permission.ASK else draft.permission
    draft = draft.changed(agent=SCRIPT_AGENT, isolation=Isolation.WORKTREE, permission=permission)
    draft = Definition.read(
        applying_only(dict(draft)) | {"isolation": Isolation.WORKTREE, "github_writes": {}}
    )
    config = validated(ctx, draft, before=None).model_dump_json()
    with ctx.db.write() as tx:
        require_not_paused(tx)
        trial = Run(
            automation_id=None, cause=Cause.TRIAL, created_at=ctx.clock.now(), host=draft.host, config=config
        )
        return runs.insert(tx, trial)
