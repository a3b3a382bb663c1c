"""Creates, edits, duplicates and deletes automations."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from sqlmodel import Session

from app.automations import saving
from app.automations.triggers.kinds import KINDS
from app.automations.validation import Lookups
from app.context import Context
from app.core.actors import Actor
from app.core.definition import Definition
from app.core.limits import NAME_CHARACTERS
from app.core.problems import Conflict
from app.maintenance import housekeeping
from app.store import automations, runs
from app.store.tables import Automation, CloudLink, Run


def find(ctx: Context, automation_id: int) -> Automation:
    with ctx.db.read() as tx:
        return automations.get(tx, automation_id)


def create(
    ctx: Context, draft: Definition, *, by: Actor = Actor.PROGRAM, copy_of: int | None = None
) -> Automation:
    """`copy_of` is the automation that this one duplicates, whose copies of plugins come along."""
    return _save(ctx, saving.prepare(ctx, draft, seen=None, by=by, lookups=Lookups(ctx, copy_of=copy_of)))


def edit(
    ctx: Context,
    automation_id: int,
    changes: Mapping[str, Any],
    *,
    revision: int | None = None,
    by: Actor = Actor.PROGRAM,
) -> Automation:
    """Changes the given fields. With a revision, it refuses to overwrite a newer edit."""
    seen = find(ctx, automation_id)
    saving.require_revision(seen, revision)
    return _save(ctx, saving.prepare(ctx, seen.definition.changed(**changes), seen=seen, by=by))


def duplicate_draft(ctx: Context, automation_id: int) -> Definition:
    with ctx.db.read() as tx:
        original = automations.get(tx, automation_id).definition
        if (link := tx.get(CloudLink, automation_id)) and link.answers_events(original):
            raise Conflict("A copy of this cloud automation would answer each event twice. Create a new one.")
        taken = set(automations.names(tx).values())
    suffixes = (f" Copy {number}" if number > 1 else " Copy" for number in count(1))
    names = (original.name[: NAME_CHARACTERS - len(suffix)] + suffix for suffix in suffixes)
    return original.changed(name=next(name for name in names if name not in taken), enabled=False)


def delete(ctx: Context, automation_id: int) -> None:
    """Deletes an automation and its history. Unreviewed changes are first kept as branches."""
    with ctx.db.read() as tx:
        require_idle(tx, automations.get(tx, automation_id))
        is_in_the_cloud = tx.get(CloudLink, automation_id) is not None
    if is_in_the_cloud:
        from app.cloud import saving as on_github

        on_github.delete(ctx, automation_id)
        return
    housekeeping.keep_unreviewed_work(ctx, automation_id)
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        require_idle(tx, automation)
        for kind in KINDS:
            kind.on_delete(tx, automation, now=ctx.clock.now(), zone=ctx.clock.zone())
        tx.delete(automation)
    housekeeping.remove_orphaned_folders(ctx)


def _save(ctx: Context, save: saving.Save) -> Automation:
    if save.definition.cloud:
        from app.cloud import saving as on_github

        if save.seen:
            return on_github.edit(ctx, save.seen, save.definition, needs_review=save.needs_review)
        return on_github.create(ctx, save.definition, needs_review=save.needs_review)
    with saving.writing(ctx) as writer:
        return writer.write(save)


def require_idle(tx: Session, automation: Automation) -> None:
    if runs.busy(tx, Run.automation_id == automation.id):
        raise Conflict(f"{automation.name!r} has an active run. Stop it, or wait for it to end.")
