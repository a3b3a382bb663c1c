"""Saves automations in two steps, so that any number of them are saved together or not at all.

`prepare` looks at disks and hosts, outside any transaction. `Writer.write` then stores the result.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from sqlmodel import Session

from app.automations import plugin_copies
from app.automations.triggers import chain, github, schedule, webhook
from app.automations.validation import Lookups, validated
from app.context import Context
from app.core.definition import Definition, differing_fields
from app.core.permissions.actions import Permission
from app.core.problems import Conflict, Invalid
from app.runs.queue import require_reviewed
from app.store import automations, groups
from app.store.tables import Automation, PluginCopy
from app.system.data_folder import set_aside


class Actor(StrEnum):
    """The source of a request. What an agent saves stays disabled until it is reviewed in the dashboard."""

    DASHBOARD = "dashboard"
    PROGRAM = "program"
    AGENT = "agent"


@dataclass(frozen=True)
class Save:
    # The automation as it was when the definition was checked. None for a new one.
    seen: Automation | None
    definition: Definition
    needs_review: bool
    group_id: str | None
    # Of the plugins that it gains.
    copies: Sequence[PluginCopy] = ()


def prepare(
    ctx: Context,
    draft: Definition,
    seen: Automation | None,
    by: Actor,
    lookups: Lookups | None = None,
    *,
    copies_of: str | int | None = None,
    unreviewed: bool = False,
) -> Save:
    """Checks a new automation, or a new definition for the one that was `seen`.

    `copies_of` is the group or the automation whose copies of plugins it shares. `unreviewed` says that the
    draft was taken from something that an agent wrote and nobody has reviewed.
    """
    before, lookups = seen.definition if seen else None, lookups or Lookups(ctx)
    if by is Actor.AGENT:
        _require_sandbox_kept(draft, before)
    if unreviewed := unreviewed or by is Actor.AGENT:
        draft = draft.changed(enabled=False)
    definition = validated(ctx, draft, before=before, lookups=lookups)
    if seen and definition.enabled and by is not Actor.DASHBOARD:
        require_reviewed(seen)
    needs_review = unreviewed or bool(seen and seen.needs_review and by is not Actor.DASHBOARD)
    group_id = seen.group_id if seen and definition.workspace else None
    added = set(definition.plugins).difference(before.plugins if before else ())
    copies = [lookups.plugin(location, copies_of or group_id) for location in sorted(added)]
    return Save(seen, definition, needs_review, group_id, copies)


class Writer:
    def __init__(self, ctx: Context, tx: Session) -> None:
        self.tx, self.to_poll = tx, list[int]()
        self._folder, self._now, self._zone = ctx.folder, ctx.clock.now(), ctx.clock.zone()
        self._to_recount = set[str | None]()

    def unchanged(self, seen: Automation) -> Automation:
        """Returns the automation's row, or raises if it was edited after it was `seen`."""
        automation = automations.get(self.tx, seen.id)
        require_revision(automation.name, automation.revision, seen.revision)
        return automation

    def write(self, save: Save, **columns: object) -> Automation:
        seen, now = save.seen, self._now
        automation = self.unchanged(seen) if seen else Automation(created_at=now, updated_at=now)
        self._place_in_group(automation, save)
        automation.sqlmodel_update(columns | {"needs_review": save.needs_review})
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

    def recount_groups(self) -> None:
        for group_id in filter(None, self._to_recount):
            groups.recount(self.tx, group_id)
        self._to_recount.clear()

    def _place_in_group(self, automation: Automation, save: Save) -> None:
        changed = set(differing_fields(automation.definition, save.definition) if save.seen else ())
        folder = save.definition.workspace
        if "workspace" in changed and folder in groups.ids_by_folder(self.tx, save.group_id):
            raise Invalid(
                f"Its group has a member in {folder} already. Choose another one.", field="workspace"
            )
        if automation.group_id != save.group_id or "workspace" in changed:
            self._to_recount |= {automation.group_id, save.group_id}
        automation.former_group_id = automation.group_id or automation.former_group_id
        # One that was given another job is its own from then on, and no group may overwrite it.
        if save.group_id or changed & {"name", "prompt", "workspace"}:
            automation.former_group_id = None
        if not (save.group_id or automation.former_group_id):
            automation.label = None
        automation.group_id = save.group_id


@contextmanager
def writing(ctx: Context, *, dry_run: bool = False) -> Iterator[Writer]:
    """Opens the transaction, and starts the saved triggers after it. A dry run is rolled back."""
    with ctx.db.write() as tx:
        yield (writer := Writer(ctx, tx))
        writer.recount_groups()
        if dry_run:
            tx.rollback()
            return
    if writer.to_poll:
        # Events count from this first poll on.
        github.poll_now(ctx, writer.to_poll)


def require_revision(name: str, present: int, seen: int | None) -> None:
    if seen not in (None, present):
        raise Conflict(
            f"{name!r} was changed elsewhere after you opened it, so this edit was not saved. "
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
