"""Saves automations in two steps, so that any number of them are saved together or not at all.

`prepare` looks at disks and hosts, outside any transaction. `Writer.write` then stores the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlmodel import Session

from app.automations import plugin_copies
from app.automations.plugin_copies import PackedPlugin
from app.automations.triggers import chain, github, schedule, webhook
from app.automations.validation import Lookups, validated
from app.context import Context
from app.core.actors import Actor
from app.core.definition import Definition
from app.core.permissions.actions import Permission
from app.core.problems import Conflict, Invalid
from app.runs.queue import require_reviewed
from app.store import automations
from app.store.tables import Automation
from app.system.data_folder import set_aside


@dataclass(frozen=True)
class Save:
    # The automation as it was when the definition was checked. None for a new one.
    seen: Automation | None
    definition: Definition
    copies: list[PackedPlugin]
    needs_review: bool
    group_id: str | None


def prepare(
    ctx: Context, draft: Definition, *, seen: Automation | None, by: Actor, lookups: Lookups | None = None
) -> Save:
    """Checks a new automation, or a new definition for the one that was `seen`."""
    before, lookups = seen.definition if seen else None, lookups or Lookups(ctx)
    if by is Actor.AGENT:
        _require_sandbox_kept(draft, before)
        draft = draft.changed(enabled=False)
    definition = validated(ctx, draft, before=before, lookups=lookups)
    if seen and definition.enabled and by is not Actor.DASHBOARD:
        require_reviewed(seen)
    needs_review = by is Actor.AGENT or bool(seen and seen.needs_review and by is not Actor.DASHBOARD)
    copies = lookups.plugins(frozenset(definition.plugins).difference(before.plugins if before else ()))
    group_id = seen.group_id if seen and definition.workspace else None
    return Save(seen, definition, copies, needs_review, group_id)


class Writer:
    def __init__(self, ctx: Context, tx: Session) -> None:
        self.tx, self.to_poll = tx, list[int]()
        self._folder, self._now, self._zone = ctx.folder, ctx.clock.now(), ctx.clock.zone()

    def unchanged(self, seen: Automation) -> Automation:
        """Returns the automation's row, or raises if it was edited after it was `seen`."""
        automation = automations.get(self.tx, seen.id)
        require_revision(automation, seen.revision)
        return automation

    def write(self, save: Save, **columns: object) -> Automation:
        seen, now = save.seen, self._now
        automation = self.unchanged(seen) if seen else Automation(created_at=now, updated_at=now)
        automation.sqlmodel_update(columns | {"needs_review": save.needs_review, "group_id": save.group_id})
        automations.define(self.tx, automation, save.definition, now=now, zone=self._zone)
        if seen is None:
            # After a restore, its id may have been that of an automation which the database never knew.
            set_aside(self._folder.plugin_data / str(automation.id))
        before = seen.definition if seen else None
        if save.definition.plugins or (before and before.plugins):
            plugin_copies.save(self.tx, automation, save.copies)
        schedule.on_save(automation, before, now=now)
        chain.on_save(self.tx, automation, before, now=now)
        webhook.on_save(self.tx, automation, before, now=now)
        if github.on_save(self.tx, automation, before, now=now):
            self.to_poll.append(automation.id)
        return automation


@contextmanager
def writing(ctx: Context, *, dry_run: bool = False) -> Iterator[Writer]:
    """Opens the transaction, and starts the saved triggers after it. A dry run is rolled back."""
    with ctx.db.write() as tx:
        yield (writer := Writer(ctx, tx))
        if dry_run:
            tx.rollback()
            return
    if writer.to_poll:
        # Events count from this first poll on.
        github.poll_now(ctx, writer.to_poll)


def require_revision(automation: Automation, revision: int | None) -> None:
    if revision is not None and revision != automation.revision:
        raise Conflict(
            f"{automation.name!r} was changed elsewhere after you opened it, so this edit was not saved. "
            "Open it again and repeat your change."
        )


def _require_sandbox_kept(draft: Definition, before: Definition | None) -> None:
    """Refuses to turn the sandbox off or to choose `full`, unless the user has already done just that."""
    is_full = draft.permission is Permission.FULL
    was_chosen = before and (before.permission is Permission.FULL if is_full else not before.is_sandboxed)
    if not (draft.is_sandboxed or was_chosen):
        raise Invalid(
            "Only the user can turn the sandbox off or choose `full`. Choose the level `auto` in a "
            "worktree, and name the hosts and files that it needs.",
            field="permission" if is_full else "sandbox",
        )
