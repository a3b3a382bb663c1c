"""Creates, edits, duplicates and deletes automations."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from sqlmodel import Session

from app.automations import plugin_copies
from app.automations.triggers.kinds import KINDS
from app.automations.validation import validated
from app.context import Context
from app.core.actors import Actor
from app.core.definition import Definition
from app.core.limits import NAME_CHARACTERS
from app.core.problems import Conflict
from app.maintenance import housekeeping
from app.runs.queue import require_reviewed
from app.store import automations, runs
from app.store.tables import Automation, CloudLink, Run
from app.system.data_folder import set_aside


def find(ctx: Context, automation_id: int) -> Automation:
    with ctx.db.read() as tx:
        return automations.get(tx, automation_id)


def create(ctx: Context, draft: Definition, *, by: Actor = Actor.PROGRAM) -> Automation:
    definition = validated(ctx, _disabled_if_by_agent(draft, by), before=None)
    if definition.cloud:
        from app.cloud import saving

        return saving.create(ctx, definition, needs_review=by is Actor.AGENT)
    copies = plugin_copies.pack_plugins(ctx, definition.plugins)
    now = ctx.clock.now()
    automation = Automation(created_at=now, updated_at=now, needs_review=by is Actor.AGENT)
    with ctx.db.write() as tx:
        automations.define(tx, automation, definition, now=now, zone=ctx.clock.zone())
        # After a restore, its id may have been that of an automation which the database never knew.
        set_aside(ctx.folder.plugin_data / str(automation.id))
        plugin_copies.save(tx, automation, copies)
        to_start = [kind for kind in KINDS if kind.on_save(tx, automation, None, now=now)]
    for kind in to_start:
        kind.start(ctx, automation.id)
    return automation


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
    _require_revision(seen, revision)
    before = seen.definition
    definition = validated(ctx, _disabled_if_by_agent(before.changed(**changes), by), before=before)
    if definition.enabled:
        require_reviewed(seen, by)
    needs_review = by is Actor.AGENT or (seen.needs_review and by is not Actor.DASHBOARD)
    if definition.cloud:
        from app.cloud import saving

        return saving.edit(ctx, seen, definition, needs_review=needs_review)
    copies = plugin_copies.pack_plugins(ctx, set(definition.plugins) - set(before.plugins))
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        # Validation looks at disks and hosts, so it is done outside the transaction.
        _require_revision(automation, seen.revision)
        automation.needs_review = needs_review
        automations.define(tx, automation, definition, now=ctx.clock.now(), zone=ctx.clock.zone())
        plugin_copies.save(tx, automation, copies)
        to_start = [kind for kind in KINDS if kind.on_save(tx, automation, before, now=ctx.clock.now())]
    for kind in to_start:
        kind.start(ctx, automation.id)
    return automation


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
        _require_idle(tx, automations.get(tx, automation_id))
        is_in_the_cloud = tx.get(CloudLink, automation_id) is not None
    if is_in_the_cloud:
        from app.cloud import saving

        saving.delete(ctx, automation_id)
        return
    housekeeping.keep_unreviewed_work(ctx, automation_id)
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        _require_idle(tx, automation)
        tx.delete(automation)
    housekeeping.remove_orphaned_folders(ctx)


def _disabled_if_by_agent(draft: Definition, by: Actor) -> Definition:
    return draft.changed(enabled=False) if by is Actor.AGENT else draft


def _require_revision(automation: Automation, revision: int | None) -> None:
    if revision is not None and revision != automation.revision:
        raise Conflict(
            f"{automation.name!r} was changed elsewhere after you opened it, so this edit was not saved. "
            "Open it again and repeat your change."
        )


def _require_idle(tx: Session, automation: Automation) -> None:
    if runs.busy(tx, Run.automation_id == automation.id):
        raise Conflict(f"{automation.name!r} has an active run. Stop it, or wait for it to end.")
