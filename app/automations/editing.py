"""Creates, edits, duplicates and deletes automations, and saves the user's edits to their notes."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from sqlmodel import Session, select

from app.automations import saving
from app.automations.saving import Actor
from app.automations.triggers import chain
from app.context import Context
from app.core.definition import Definition
from app.core.limits import KIB, NAME_CHARACTERS, NOTES_BYTES
from app.core.problems import Conflict, Invalid, Problem
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.core.triggers import After
from app.maintenance import housekeeping
from app.outbox.github_writes import IS_UNDELIVERED
from app.store import automations, groups, runs
from app.store.tables import Automation, CloudLink, QueuedWrite, Run


def find(ctx: Context, automation_id: int) -> Automation:
    with ctx.db.read() as tx:
        return automations.get(tx, automation_id)


def create(
    ctx: Context, draft: Definition, *, by: Actor = Actor.PROGRAM, copy_of: Automation | None = None
) -> Automation:
    """Saves a new automation. A duplicate has `copy_of`'s copies of plugins, and its need of a review."""
    copies_of, unreviewed = (copy_of.id, copy_of.needs_review) if copy_of else (None, False)
    save = saving.prepare(ctx, draft, seen=None, by=by, copies_of=copies_of, unreviewed=unreviewed)
    return _save(ctx, save)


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
    saving.require_revision(seen.name, seen.revision, revision)
    return _save(ctx, saving.prepare(ctx, seen.definition.changed(**changes), seen=seen, by=by))


def duplicate_draft(ctx: Context, automation_id: int) -> Definition:
    """Returns a disabled copy under a free name. For a member, it is a copy of its group's settings."""
    with ctx.db.read() as tx:
        found = automations.get(tx, automation_id)
        original = groups.get(tx, found.group_id).settings if found.group_id else found.definition
        if (link := tx.get(CloudLink, automation_id)) and link.answers_events(original):
            raise Conflict("A copy of this cloud automation would answer each event twice. Create a new one.")
        taken = {each.shared_name for each in automations.everything(tx)}
    suffixes = (f" Copy {number}" if number > 1 else " Copy" for number in count(1))
    names = (original.name[: NAME_CHARACTERS - len(suffix)] + suffix for suffix in suffixes)
    name = next(name for name in names if name not in taken)
    return original.changed(name=name, enabled=False, workspace=found.workspace)


def losses_on_delete(tx: Session) -> dict[int, list[str]]:
    """Returns a sentence for each unsent write and each follower that an automation's deletion would stop."""
    losses = defaultdict[int, list[str]](list)
    for automation_id, write in tx.exec(
        select(Run.automation_id, QueuedWrite).join(QueuedWrite).where(IS_UNDELIVERED)
    ):
        losses[automation_id or 0].append(f"“{write.description}” will never be sent.")
    for follower in tx.exec(select(Automation).where(Automation.trigger_kind == "after")):
        with suppress(Problem):
            if isinstance(trigger := follower.definition.trigger, After):
                losses[trigger.automation_id].insert(0, f"“{follower.name}” follows it, and will be paused.")
    return losses


def delete(ctx: Context, automation_id: int) -> None:
    """Deletes an automation and its history. Unreviewed changes are first kept as branches."""
    with ctx.db.read() as tx:
        require_idle(tx, automations.get(tx, automation_id))
        link = tx.get(CloudLink, automation_id)
    if link:
        from app.cloud import mirror

        mirror.delete(ctx, link)
        return
    housekeeping.keep_unreviewed_work(ctx, automation_id)
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        require_idle(tx, automation)
        chain.pause_followers(tx, automation, now=ctx.clock.now(), zone=ctx.clock.zone())
        tx.delete(automation)
        if automation.group_id:
            groups.recount(tx, automation.group_id)
    housekeeping.remove_orphaned_folders(ctx)


def save_notes(ctx: Context, automation_id: int, notes: str, *, replacing: str | None = None) -> None:
    """Saves the notes. With `replacing`, it refuses if the stored notes no longer have that text."""
    notes = Mask(ctx.secrets()).apply(storable(notes))
    if (size := len(notes.encode())) > NOTES_BYTES:
        raise Invalid(
            f"The notes take {size:,} bytes, and the limit is {NOTES_BYTES // KIB} KiB. Shorten them.",
            field="notes",
        )
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        if replacing is not None and replacing.splitlines() != automation.notes.splitlines():
            raise Conflict(
                "A run or another tab changed the notes while you were editing, so yours are not saved yet."
            )
        automation.notes = notes


def _save(ctx: Context, save: saving.Save) -> Automation:
    if save.definition.cloud:
        from app.cloud import mirror

        return mirror.save(ctx, save.seen, save.definition, needs_review=save.needs_review)
    with saving.writing(ctx) as writer:
        return writer.write(save)


def require_idle(tx: Session, automation: Automation) -> None:
    if busy := runs.busy(tx, Run.automation_id == automation.id):
        where = " on GitHub" if busy[0].is_on_github else ""
        raise Conflict(f"{automation.name!r} has an active run. Stop it{where}, or wait for it to end.")
