"""Saves, runs and deletes a group: automations that do the same work, each in its own workspace.

The members are ordinary automations. An edit of the group writes only the fields that it changes, so
whatever else a member has of its own stays.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from app.automations import editing, saving, targets
from app.automations.members import Adapter
from app.automations.pairing import paired
from app.automations.saving import Save
from app.automations.validation import Lookups
from app.context import Context
from app.core.actors import Actor
from app.core.definition import COMMAND_FIELDS, Definition
from app.core.differences import differing_fields
from app.core.groups import new_group_id
from app.core.problems import Conflict, Invalid, Problem
from app.runs.queue import require_reviewed
from app.store import automations
from app.store.tables import Automation, Run

# The dialog's field for every folder but the first.
MORE = "more_workspaces"
# A mistake in one of these may concern one member alone.
_OWN_FIELDS = ("workspace", "base_branch", *COMMAND_FIELDS, "github_writes")


@dataclass(frozen=True)
class Start:
    """What Run All did for one member."""

    automation: Automation
    run: Run | None
    is_new: bool
    refusal: str | None


def members(ctx: Context, group_id: str) -> list[Automation]:
    with ctx.db.read() as tx:
        return automations.members_of(tx, group_id)


def others_of(ctx: Context, automation: Automation | None) -> list[Automation]:
    if not (automation and automation.group_id):
        return []
    return [each for each in members(ctx, automation.group_id) if each.id != automation.id]


def create(ctx: Context, drafts: Sequence[Definition], *, by: Actor = Actor.PROGRAM) -> list[Automation]:
    """Saves a new group with exactly these members."""
    edit = _Edit(ctx, [], by)
    return edit.save([(None, draft) for draft in drafts], group_id=new_group_id())


def create_like(
    ctx: Context, first: Definition, more_workspaces: Sequence[str] | None, *, copy_of: int | None = None
) -> Automation:
    """Saves an automation, and if there are more workspaces, a group with one like it in each."""
    if not (more_workspaces and first.workspace):
        return editing.create(ctx, first, copy_of=copy_of)
    edit = _Edit(ctx, [], Actor.PROGRAM, copy_of=copy_of)
    others = edit.members_like(first, more_workspaces, changed=())
    return edit.save([(None, first), *others], group_id=new_group_id())[0]


def duplicate(ctx: Context, automation_id: int) -> Automation:
    """Saves a disabled copy of an automation, and of the rest of its group."""
    others = others_of(ctx, original := editing.find(ctx, automation_id))
    # Otherwise a copy would be a way round the review of what an agent wrote.
    require_reviewed(original)
    folders = [each.workspace for each in others if each.workspace]
    return create_like(ctx, editing.duplicate_draft(ctx, automation_id), folders, copy_of=automation_id)


def edit_through(
    ctx: Context,
    automation_id: int,
    changes: Mapping[str, Any],
    more_workspaces: Sequence[str] | None,
    *,
    revision: int | None = None,
    by: Actor = Actor.PROGRAM,
) -> Automation:
    """Edits an automation, and makes the same changes in `more_workspaces`, which become its group.

    With None for those, it edits this one alone.
    """
    seen = editing.find(ctx, automation_id)
    draft, others = seen.definition.changed(**changes), others_of(ctx, seen)
    if more_workspaces is None or not (others or (more_workspaces and draft.workspace)):
        return editing.edit(ctx, automation_id, changes, revision=revision, by=by)
    saving.require_revision(seen, revision)
    if not draft.workspace:
        raise Invalid(
            "A group works in folders. Choose one, or save for this folder only.", field="workspace"
        )
    edit = _Edit(ctx, others, by)
    edited = edit.members_like(draft, more_workspaces, changed=differing_fields(seen.definition, draft))
    group_id = (seen.group_id or new_group_id()) if edited else None
    return edit.save([(seen, draft), *edited], group_id=group_id)[0]


def edit_all(
    ctx: Context,
    group_id: str,
    changes: Mapping[str, Any],
    workspaces: Sequence[str] | None = None,
    *,
    by: Actor = Actor.PROGRAM,
) -> list[Automation]:
    """Gives every member these values. With `workspaces`, it also adds and removes members."""
    present = members(ctx, group_id)
    edit, wanted = _Edit(ctx, present, by), [(each, each.definition) for each in present]
    found = wanted if workspaces is None else edit.members_like(present[0].definition, workspaces, changed=())
    return edit.save([(seen, draft.changed(**changes)) for seen, draft in found], group_id=group_id)


def run_all(ctx: Context, group_id: str, *, given: str | None = None) -> list[Start]:
    """Starts each member, with `given` as its input. One that cannot start holds up no other."""
    starts, page = [], None
    for member in members(ctx, group_id):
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
        everyone = automations.members_of(tx, group_id)
        for member in everyone:
            editing.require_idle(tx, member)
    for member in everyone:
        editing.delete(ctx, member.id)


Wanted = tuple[Automation | None, Definition]


class _Edit:
    """One edit of a group. Of the members that it `had`, those that are not saved again leave it."""

    def __init__(
        self, ctx: Context, had: Sequence[Automation], by: Actor, *, copy_of: int | None = None
    ) -> None:
        self._ctx, self._had, self._by, self._lookups = ctx, had, by, Lookups(ctx, copy_of=copy_of)

    def members_like(
        self, model: Definition, typed: Sequence[str], *, changed: Collection[str]
    ) -> list[Wanted]:
        """Returns a member for each workspace: the present one with the `changed` fields, or a new one."""
        adapter, wanted = Adapter(self._ctx, self._lookups, model), list[Wanted]()
        present = {each.workspace: each for each in self._had}
        for workspace in typed:
            try:
                # A member whose folder has gone must not keep the others from being edited.
                path = workspace if workspace in present else self._lookups.folder(model.host, workspace).path
                if seen := present.get(path):
                    wanted.append((seen, adapter.edited(seen.definition, changed)))
                else:
                    wanted.append((None, adapter.new_in(path)))
            except Invalid as mistake:
                raise Invalid(str(mistake), field=MORE) from None
        return wanted

    def save(self, wanted: Sequence[Wanted], *, group_id: str | None) -> list[Automation]:
        saves = [replace(self._prepared(*each), group_id=group_id) for each in wanted]
        paths = [save.definition.workspace for save in saves]
        if twice := next((path for path in paths if paths.count(path) > 1), None):
            raise Invalid(f"{twice} is listed twice. Remove one.", field=MORE)
        if any(each.needs_review for each in self._had):
            # A new member may be a copy of the one that an agent changed.
            saves = [each if each.seen else _unreviewed(each) for each in saves]
        staying = {save.seen.id for save in saves if save.seen}
        leaving = [each for each in self._had if each.id not in staying]
        if leaving or len(staying) < len(saves):
            _require_no_file([*leaving, *(save.seen for save in saves if save.seen)])
        with saving.writing(self._ctx) as writer:
            for each in leaving:
                writer.write(Save(each, each.definition.changed(enabled=False), [], each.needs_review, None))
            return [writer.write(save) for save in saves]

    def _prepared(self, seen: Automation | None, draft: Definition) -> Save:
        # The dialog shows one member, so saving it reviews no other.
        is_unseen = any(each is seen for each in self._had)
        by = Actor.PROGRAM if is_unseen and self._by is Actor.DASHBOARD else self._by
        try:
            draft = draft if seen and seen.definition.trigger == draft.trigger else paired(self._ctx, draft)
            return saving.prepare(self._ctx, draft, seen=seen, by=by, lookups=self._lookups)
        except Invalid as mistake:
            if mistake.field not in _OWN_FIELDS or str(draft.workspace) in str(mistake):
                raise
            raise Invalid(f"In {draft.workspace}: {mistake}", field=mistake.field) from None


def _unreviewed(save: Save) -> Save:
    return replace(save, definition=save.definition.changed(enabled=False), needs_review=True)


def _require_no_file(group: Sequence[Automation]) -> None:
    if file := next((each.file for each in group if each.file), None):
        raise Invalid(
            f"Its folders come from {file}. Change them there, and run `dawnrun apply`.", field=MORE
        )
