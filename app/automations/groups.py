"""Saves, runs and deletes a group: automations that do the same work, each in its own workspace.

A group has settings of its own, and its members are ordinary automations, each known by its folder. An edit
of the group writes only the fields that it changes, so whatever else a member has of its own stays.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from app.automations import editing, saving, targets
from app.automations.saving import Actor, Save
from app.automations.triggers.chain import followed_id, partner_in
from app.automations.validation import Lookups, commands_as_fields, completed, validated
from app.context import Context
from app.core.definition import Definition, differing_fields
from app.core.github.trigger import GitHubTrigger
from app.core.groups import DETECTED, with_trigger
from app.core.problems import Conflict, Invalid, Problem
from app.core.triggers import Manual
from app.hosts import inventory
from app.store import automations, groups
from app.store.groups import Group
from app.store.tables import Automation, GroupSettings, Run

# The dialog's field for a list of folders.
MORE = "more_workspaces"

# A member as it is, or None for a new one, and what it is to become.
Wanted = tuple[Automation | None, Definition]


@dataclass(frozen=True)
class Start:
    """What Run All did for one member."""

    automation: Automation
    run: Run | None
    is_new: bool
    refusal: str | None


def find(ctx: Context, group_id: str) -> Group:
    with ctx.db.read() as tx:
        return groups.get(tx, group_id)


def create(ctx: Context, settings: Definition, drafts: Iterable[Definition], by: Actor) -> list[Automation]:
    """Saves a new group with exactly these members."""
    change = _Edit(ctx, Group(GroupSettings()), settings, {"trigger"}, by)
    return change.save([(None, change.paired(draft)) for draft in drafts])


def join_or_create(ctx: Context, settings: Definition, drafts: Sequence[Definition]) -> list[Automation]:
    """Adds these members to a group that has just these settings, or else to a new one."""
    with ctx.db.read() as tx:
        present = groups.of_each(tx, automations.everything(tx)).values()
    for group in present:
        if group.settings == completed(ctx, settings) and not group.members[0].file:
            change = _Edit(ctx, group, settings, (), Actor.PROGRAM)
            return change.save([*change.members_in(None), *((None, each) for each in drafts)])[-len(drafts) :]
    return create(ctx, settings, drafts, Actor.PROGRAM)


def create_like(
    ctx: Context, first: Definition, more: Sequence[str], copy_of: int | None = None
) -> Automation:
    """Saves an automation, and if there are `more` workspaces, a group with one like it in each."""
    with ctx.db.read() as tx:
        original = tx.get(Automation, copy_of) if copy_of else None
    if not (first.workspace and (more or (original and original.group_id))):
        return editing.create(ctx, first, copy_of=original)
    if original:
        change = _edit_through(ctx, original, first, Actor.PROGRAM, as_copy=True)
        return change.save(change.members_in([first.workspace, *more]))[0]
    change = _Edit(ctx, Group(GroupSettings()), _for_any_folder(ctx, first), {"trigger"}, Actor.PROGRAM)
    return change.save([(None, change.paired(first)), *change.members_in(more)])[0]


def duplicate(ctx: Context, automation_id: int) -> Automation:
    """Saves a disabled copy of an automation, and of the rest of its group."""
    group_id = editing.find(ctx, automation_id).group_id
    members = find(ctx, group_id).members if group_id else []
    more = [str(each.workspace) for each in members if each.id != automation_id]
    return create_like(ctx, editing.duplicate_draft(ctx, automation_id), more, automation_id)


def edit(
    ctx: Context,
    group_id: str,
    changes: Mapping[str, Any],
    workspaces: Sequence[str] | None = None,
    *,
    revision: int | None = None,
    by: Actor = Actor.PROGRAM,
) -> None:
    """Gives the group and every member these values. With `workspaces`, it also adds and removes members."""
    group = find(ctx, group_id)
    saving.require_revision(group.settings.name, group.row.revision, revision)
    settings = group.settings.changed(**dict(changes, workspace=None))
    # The dialog sends every field, and means those that the user has changed.
    changed = differing_fields(group.settings, settings) if by is Actor.DASHBOARD else changes
    change = _Edit(ctx, group, settings, changed, by)
    change.save(change.members_in(workspaces))


def edit_with_folders(
    ctx: Context,
    automation_id: int,
    changes: Mapping[str, Any],
    more: Sequence[str] | None,
    *,
    revision: int | None = None,
    by: Actor = Actor.PROGRAM,
) -> Automation:
    """Edits an automation alone, or with `more` workspaces the group that it is in or now founds."""
    seen = editing.find(ctx, automation_id)
    draft = seen.definition.changed(**changes)
    if not (more and draft.workspace):
        return editing.edit(ctx, automation_id, changes, revision=revision, by=by)
    saving.require_revision(seen.name, seen.revision, revision)
    change = _edit_through(ctx, seen, draft, by)
    change.save(change.members_in([draft.workspace, *more]))
    return editing.find(ctx, automation_id)


def reset(ctx: Context, automation_id: int) -> Automation:
    """Replaces all that a member has of its own with its group's settings."""
    if not (seen := editing.find(ctx, automation_id)).group_id:
        raise Conflict(f"{seen.name!r} is in no group, so it has only its own settings.")
    group = find(ctx, seen.group_id)
    change = _Edit(ctx, group, group.settings, group.own_fields()[seen.id], Actor.PROGRAM)
    save = change.prepared(seen, change.edited(seen), unreviewed=group.row.needs_review)
    with saving.writing(ctx) as writer:
        return writer.write(save)


def run_all(ctx: Context, group_id: str, *, given: str | None = None) -> list[Start]:
    """Starts each member, with `given` as its input. One that cannot start holds up no other."""
    starts, page = [], None
    for member in find(ctx, group_id).members:
        try:
            starts.append(Start(member, *targets.run_now(ctx, member.id, given=given), refusal=None))
        except Problem as problem:
            starts.append(Start(member, None, False, str(problem)))
            page = page or problem.page
    if not any(each.run for each in starts):
        raise Conflict(starts[0].refusal, page=page)
    return starts


def delete(ctx: Context, group_id: str) -> None:
    with ctx.db.read() as tx:
        members = groups.get(tx, group_id).members
        for member in members:
            editing.require_idle(tx, member)
    for member in members:
        editing.delete(ctx, member.id)


def _edit_through(
    ctx: Context, seen: Automation, draft: Definition, by: Actor, *, as_copy: bool = False
) -> "_Edit":
    """Returns the edit of its group that a draft of one automation stands for. A lone one founds a group."""
    if not seen.group_id:
        group = Group(GroupSettings(needs_review=seen.needs_review), [seen])
        return _Edit(ctx, group, _for_any_folder(ctx, draft), Definition.model_fields, by, as_copy=as_copy)
    group = find(ctx, seen.group_id)
    changed = differing_fields(group.settings if as_copy else seen.definition, draft)
    changes = {name: getattr(draft, name) for name in (*changed, *(["enabled"] if as_copy else ()))}
    return _Edit(ctx, group, group.settings.changed(**changes), changes, by, as_copy=as_copy)


def _for_any_folder(ctx: Context, draft: Definition) -> Definition:
    """Returns a group's settings. What the draft took from its folder, each member takes from its own."""
    lookups = Lookups(ctx)
    folder = lookups.folder(draft.host, str(draft.workspace)).path
    if draft.in_worktree:
        found = commands_as_fields(lookups.commands(draft.host, folder, draft.base_branch))
        asked = [name for name in found if found[name] or name in draft.detected_fields]
        draft = draft.changed(**{name: DETECTED for name in asked if getattr(draft, name) == found[name]})
    if isinstance(trigger := draft.trigger, GitHubTrigger):
        with suppress(Invalid):
            untriggered = draft.changed(workspace=folder, trigger=Manual())
            its_own = inventory.github_repository(ctx, draft.host, untriggered)
            if its_own.lower() == trigger.repository.lower():
                return with_trigger(draft, repository="")
    return draft


class _Edit:
    """Gives a group new settings, and its members the `changed` ones. A member that it does not save leaves.

    With `as_copy`, the result is saved as a new group, and this one stays as it is.
    """

    def __init__(
        self,
        ctx: Context,
        group: Group,
        settings: Definition,
        changed: Collection[str],
        by: Actor,
        *,
        as_copy: bool = False,
    ) -> None:
        self._ctx, self._by, self._as_copy, self._lookups = ctx, by, as_copy, Lookups(ctx)
        self._members, self._settings = group.members, completed(ctx, settings.changed(workspace=None))
        self._changes = {name: getattr(self._settings, name) for name in changed if name != "workspace"}
        self._row = row = GroupSettings(
            **group.row.model_dump(exclude={"id", "revision"} if as_copy else None)
        )
        row.config = self._settings.model_dump_json()
        row.needs_review = by is Actor.AGENT or (row.needs_review and by is not Actor.DASHBOARD)
        with ctx.db.read() as tx:
            if "trigger" in changed:
                source = tx.get(Automation, wanted) if (wanted := followed_id(settings)) else None
                row.follows_group = source.group_id if source else None
            self._partners = groups.ids_by_folder(tx, row.follows_group)
            self._followed = groups.get(tx, str(row.follows_group)).settings.name if self._partners else ""
            self._known = {each.workspace: each for each in (*groups.ever_in(tx, row.id), *group.members)}

    def members_in(self, folders: Sequence[str] | None) -> list[Wanted]:
        """Returns a member for each folder: the present one with the changes, a former one, or a new one."""
        if folders is None or folders == [each.workspace for each in self._members]:
            return [(each, self.edited(each)) for each in self._members]
        found = ((self._known.get(path), path) for path in map(self._path_of, folders))
        return [
            (seen, self.edited(seen) if seen and self._has(seen) else self._fresh(path))
            for seen, path in found
        ]

    def edited(self, member: Automation) -> Definition:
        draft = member.definition.changed(**self._changes)
        return self.paired(draft) if "trigger" in self._changes else draft

    def paired(self, draft: Definition) -> Definition:
        """Points the group's chain at the partner in the member's own folder."""
        if not self._partners:
            return draft
        partner = partner_in(self._partners, self._path_of(str(draft.workspace)), self._followed)
        return with_trigger(draft, automation_id=partner)

    def save(self, wanted: Sequence[Wanted]) -> list[Automation]:
        saves = []
        for seen, draft in wanted:
            # One that joins gets the group's settings, which an agent may have written.
            origin = seen if seen and self._has(seen) else self._row
            unreviewed = origin.needs_review and (self._as_copy or origin is not seen)
            saves.append(self.prepared(None if self._as_copy else seen, draft, unreviewed=unreviewed))
        places = Counter((each.definition.host, each.definition.workspace) for each in saves)
        if twice := next((folder for (_, folder), count in places.items() if count > 1), None):
            raise Invalid(f"{twice} is listed twice. Remove one.", field=MORE)
        staying = {seen.id for seen, _ in wanted if seen and self._has(seen)}
        leaving = [each for each in self._members if each.id not in staying and not self._as_copy]
        file = next((each.file for each in self._members if each.file and not self._as_copy), None)
        if file and (leaving or len(staying) < len(saves)):
            raise Invalid(
                f"Its folders come from {file}. Change them there, and run `dawnrun apply`.", field=MORE
            )
        with saving.writing(self._ctx) as writer:
            if stored := writer.tx.get(GroupSettings, self._row.id):
                saving.require_revision(self._settings.name, stored.revision, self._row.revision)
            writer.tx.merge(self._row).revision += 1
            for each in leaving:
                writer.write(Save(each, each.definition.changed(enabled=False), each.needs_review, None))
            return [writer.write(save) for save in saves]

    def prepared(self, seen: Automation | None, draft: Definition, *, unreviewed: bool) -> Save:
        owner = self._members[0].group_or_id if self._members else None
        try:
            by = Actor.PROGRAM if seen and self._hides_an_edit(seen, draft) else self._by
            save = saving.prepare(
                self._ctx, draft, seen, by, self._lookups, copies_of=owner, unreviewed=unreviewed
            )
        except Invalid as mistake:
            if str(draft.workspace) in str(mistake):
                raise
            raise Invalid(f"In {draft.workspace}: {mistake}", field=mistake.field) from None
        return replace(save, group_id=self._row.id)

    def _has(self, automation: Automation) -> bool:
        return any(each is automation for each in self._members)

    def _fresh(self, folder: str) -> Definition:
        """Returns the group's settings for a folder. One that lacks the base branch uses its own."""
        branch = self._settings.base_branch
        if branch and branch not in self._lookups.folder(self._settings.host, folder).branches:
            branch = None
        return self.paired(self._settings.changed(workspace=folder, base_branch=branch))

    def _path_of(self, typed: str) -> str:
        try:
            # A member whose folder has gone must not keep the others from being edited.
            return typed if typed in self._known else self._lookups.folder(self._settings.host, typed).path
        except Invalid as mistake:
            raise Invalid(str(mistake), field=MORE) from None

    def _hides_an_edit(self, seen: Automation, draft: Definition) -> bool:
        """Returns whether the group's dialog did not show all that an agent may have written in a member."""
        if not (self._by is Actor.DASHBOARD and seen.needs_review and seen.group_id):
            return False
        shown, own = (
            validated(self._ctx, each.changed(enabled=False), before=seen.definition, lookups=self._lookups)
            for each in (self._fresh(str(seen.workspace)), draft)
        )
        return shown != own
