"""Makes the saved automations what a folder's files say, in one transaction.

Three versions are compared: what the file said at the last apply, what it says now, and what is saved.
Only the fields that changed in the file are written, so an edit made elsewhere stays. Where both have
changed the same field, nothing is applied.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from sqlmodel import Session

from app.automations import drafts, saving, templates
from app.automations.files.folder import name_of, read_folder
from app.automations.files.matching import Match, applied_draft, match_all
from app.automations.saving import Actor, Save, Writer
from app.automations.templates import Template
from app.automations.triggers.chain import followed_id
from app.automations.validation import Lookups, completed, missing_secret
from app.context import Context
from app.core.automation_files.reading import Entry, for_each
from app.core.definition import Definition, chosen_fields, differing_fields
from app.core.groups import with_trigger
from app.core.problems import Conflict, Invalid
from app.store import automations
from app.store.tables import Automation, GroupSettings, read_definition

Action = Literal["create", "update", "disable", "unchanged", "file_gone"]

# Stands for the id of an automation that the same apply has yet to create.
_NOT_SAVED_YET = 0
# Filled in on saving if the file leaves it out, so it is chosen afresh when any of the others changes.
_BASE_BRANCH_DEPENDS_ON = {"host", "workspace", "isolation"}


@dataclass(frozen=True)
class Outcome:
    action: Action
    file: str
    name: str
    # None for one that a dry run would create.
    automation_id: int | None
    # The fields that change, as they were and as they become. For a new one, those that are not defaults.
    before: dict[str, Any]
    after: dict[str, Any]
    # The fields that were edited elsewhere, and so differ from the file.
    kept_edits: list[str]
    # Why its runs would fail, such as a misspelt secret.
    warning: str | None = None


@dataclass
class _Step:
    file: str
    # What the file says.
    draft: Definition
    save: Save
    # The file's values for the fields that keep an edit from elsewhere.
    overridden: dict[str, object]

    @cached_property
    def changed_fields(self) -> list[str]:
        return differing_fields(self.save.seen.definition, self.save.definition) if self.save.seen else []

    def follow(self, source: Automation) -> None:
        self.draft = with_trigger(self.draft, automation_id=source.id)
        definition = with_trigger(self.save.definition, automation_id=source.id)
        self.save = replace(self.save, definition=definition)

    def write(self, writer: Writer) -> Automation:
        seen, applied = self.save.seen, self.save.definition.model_copy(update=self.overridden)
        columns = {
            "file": self.file,
            "file_draft": self.draft.model_dump_json(),
            "file_config": applied.model_dump_json(),
        }
        if seen is None or self.changed_fields or seen.group_id != self.save.group_id:
            return writer.write(self.save, **columns)
        return writer.unchanged(seen).sqlmodel_update(columns)


def apply(
    ctx: Context, path: str, *, dry_run: bool = False, prune: bool = False, force: bool = False
) -> list[Outcome]:
    folder, lookups = read_folder(path), Lookups(ctx)
    with ctx.db.read() as tx:
        everything = automations.everything(tx)
    matches, unlisted, without_file = match_all(ctx, folder, everything)
    here = {each.id for each in (*unlisted, *without_file, *(match.saved for match in matches)) if each}
    elsewhere = {
        (each.name, each.workspace): each for each in everything if each.file and each.id not in here
    }
    settings = dict[str, Definition]()

    def plan(match: Match) -> tuple[Match, _Step]:
        with match.entry.placing_mistakes():
            step = _plan(ctx, lookups, match, force=force)
            if not (match.saved or force):
                _require_no_twin(step.save.definition, elsewhere)
            if (group := match.entry.group) and match.file not in settings:
                settings[match.file] = completed(ctx, drafts.for_group(lookups, *_given(ctx, group)))
        return match, step

    steps, written = dict(for_each(matches, plan)), dict[Match, Automation]()
    to_disable = [_disabling(each, group_id=None) for each in unlisted]
    to_disable += [_disabling(each, group_id=each.group_id) for each in without_file if prune]
    with saving.writing(ctx, dry_run=dry_run) as writer:
        # Holding the rows also spares each write a query.
        present = automations.everything(writer.tx)
        if _managed(present) != _managed(everything):
            raise Conflict("Another apply changed the automations meanwhile, so this one did not. Try again.")
        for match, step in steps.items():
            if isinstance(match.source, Match) and not match.source.saved:
                step.follow(written[match.source])
            with match.entry.placing_mistakes():
                written[match] = step.write(writer)
        for file, given in settings.items():
            _write_group(writer.tx, given, {each: steps[each] for each in steps if each.file == file}, force)
        disabled = [(step, step.write(writer)) for step in to_disable]
        writer.recount_groups()
        outcomes = [_outcome(ctx, steps[each], written[each], "update", dry_run=dry_run) for each in steps]
        ended = (_outcome(ctx, *each, "disable") for each in disabled)
        outcomes += [each for each in ended if each.action != "unchanged"]
    gone = [each for each in without_file if each.enabled and not prune]
    return outcomes + [Outcome("file_gone", str(each.file), each.name, each.id, {}, {}, []) for each in gone]


def _plan(ctx: Context, lookups: Lookups, match: Match, *, force: bool) -> _Step:
    draft = drafts.from_fields(lookups, *_given(ctx, match.entry), branch=_branch_filled_in(match))
    if match.source:
        source = match.source.saved if isinstance(match.source, Match) else match.source
        draft = with_trigger(draft, automation_id=source.id if source else _NOT_SAVED_YET)
    wanted, kept = draft, dict[str, object]()
    if saved := match.saved:
        changes, kept = _merge(saved, draft, force=force)
        if not changes:
            return _Step(
                match.file, draft, Save(saved, saved.definition, saved.needs_review, match.group_id), kept
            )
        wanted = saved.definition.changed(**changes)
    # Once nothing is left of an agent's edit, the user's own file is all that there is to review.
    by, unreviewed = Actor.DASHBOARD if force else Actor.PROGRAM, match.entry.needs_review
    save = saving.prepare(ctx, wanted, saved, by, lookups, copies_of=match.group_id, unreviewed=unreviewed)
    step = _Step(match.file, draft, replace(save, group_id=match.group_id), kept)
    if saved and not force:
        _require_no_overwrite(saved, step.changed_fields)
    return step


def _given(ctx: Context, entry: Entry) -> tuple[dict[str, Any], Template | None]:
    named = entry.fields | {"name": entry.fields.get("name") or name_of(entry.document.file)}
    return entry.fields if entry.template else named, templates.chosen(ctx, entry.template)


def _merge(
    saved: Automation, draft: Definition, *, force: bool
) -> tuple[dict[str, object], dict[str, object]]:
    """Returns the fields to write, and the file's values for those that keep an edit from elsewhere."""
    from_file = set(differing_fields(applied_draft(saved), draft))
    if from_file & _BASE_BRANCH_DEPENDS_ON:
        from_file.add("base_branch")
    changes = {name: getattr(draft, name) for name in from_file}
    kept = {
        name: getattr(saved.applied_definition, name) for name in saved.edited_fields if name not in changes
    }
    return (changes | kept, {}) if force else (changes, kept)


def _disabling(saved: Automation, *, group_id: str | None) -> _Step:
    """Disables an automation as if its file said so, so that the file's return enables it again."""
    kept = {
        name: getattr(saved.applied_definition, name) for name in saved.edited_fields if name != "enabled"
    }
    save = Save(saved, saved.definition.changed(enabled=False), saved.needs_review, group_id)
    return _Step(str(saved.file), applied_draft(saved).changed(enabled=False), save, kept)


def _branch_filled_in(match: Match) -> str | None:
    """Returns the base branch that an earlier apply chose, on which commands go on being detected."""
    if match.saved is None or applied_draft(match.saved).base_branch:
        return None
    applied = match.saved.applied_definition
    return applied.base_branch if (applied.host, applied.workspace) == match.place else None


def _require_no_overwrite(saved: Automation, changed: list[str]) -> None:
    if saved.file is None and changed:
        raise Invalid(
            f"No file manages {saved.name!r} (id:{saved.id}), which has this name and workspace but differs "
            f"in {', '.join(changed)}. Add --force to let this file replace it, or choose another name.",
            field="name",
        )
    if clashes := [name for name in saved.edited_fields if name in changed]:
        raise Invalid(
            f"{saved.name!r} was edited in the dashboard or the API, and this file changes "
            f"{', '.join(clashes)} too. Copy the edit from `dawnrun show id:{saved.id}`, "
            "or add --force to overwrite it.",
            field=clashes[0],
        )


def _require_no_twin(new: Definition, others: Mapping[tuple[str, str | None], Automation]) -> None:
    """Refuses the twin of an automation that another file manages, as an export would make one."""
    twin = others.get((new.name, new.workspace))
    if twin and twin.definition.prompt.strip() == new.prompt.strip():
        fix = "Remove one of the two files, or add --force to have both."
        raise Invalid(f"{twin.name!r} exists already, and {twin.file} manages it. {fix}", field="name")


def _managed(everything: Sequence[Automation]) -> set[tuple[int, str]]:
    return {(each.id, each.file) for each in everything if each.file}


def _write_group(tx: Session, settings: Definition, steps: Mapping[Match, _Step], force: bool) -> None:
    """Gives a group what its file says. Like its members, it keeps the edits that were made elsewhere."""
    heir = min(steps, key=lambda each: not each.entry.inherits("trigger"))
    row = tx.get(GroupSettings, heir.group_id) or GroupSettings(
        id=str(heir.group_id), config=settings.model_dump_json()
    )
    kept = {name for each, step in steps.items() for name in step.overridden if each.entry.inherits(name)}
    source_id, entry = followed_id(steps[heir].draft), heir.entry.group or heir.entry
    if "trigger" not in kept:
        source = tx.get(Automation, source_id) if source_id else None
        row.follows_group = (
            source.group_id if source and entry.follows == name_of(source.file or "") else None
        )
    edits = {name: getattr(read_definition(row.config), name) for name in kept}
    config = with_trigger(settings, automation_id=source_id).changed(**edits).model_dump_json()
    if force or config != row.config or not row.revision:
        row.needs_review = entry.needs_review or (row.needs_review and not force)
        row.config, row.revision = config, row.revision + 1
    tx.add(row)


def _outcome(
    ctx: Context, step: _Step, saved: Automation, action: Action, *, dry_run: bool = False
) -> Outcome:
    seen, definition = step.save.seen, step.save.definition
    if seen is None:
        action, before, after = "create", {}, chosen_fields(definition)
    else:
        changed = set(step.changed_fields)
        before, after = (
            each.model_dump(mode="json", include=changed) for each in (seen.definition, definition)
        )
        if seen.file != step.file:
            before["file"], after["file"] = seen.file, step.file
    return Outcome(
        action if after else "unchanged",
        step.file,
        saved.name,
        None if dry_run and not seen else saved.id,
        before,
        after,
        kept_edits=list(step.overridden),
        warning=missing_secret(ctx, definition.host, definition.secrets),
    )
