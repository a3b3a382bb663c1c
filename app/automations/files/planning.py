"""Works out what a file changes in an automation.

Three versions are compared: what the file said at the last apply, what it says now, and what is saved.
Only the fields that changed in the file are written, so an edit made elsewhere stays. Where both have
changed the same field, nothing is applied.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from app.automations import drafts, saving, templates
from app.automations.files.folder import name_of
from app.automations.files.matching import Match, applied_draft
from app.automations.saving import Actor, Save
from app.automations.templates import Template
from app.automations.validation import Lookups, completed
from app.context import Context
from app.core.automation_files.reading import Entry
from app.core.definition import Definition, differing_fields
from app.core.groups import with_trigger
from app.store.tables import Automation

# Filled in on saving if the file leaves it out, so it is chosen afresh when any of the others changes.
_BASE_BRANCH_DEPENDS_ON = {"host", "workspace", "isolation"}


@dataclass(frozen=True)
class Step:
    file: str
    # What the file says.
    draft: Definition
    save: Save
    # The file's values for the fields that keep an edit from elsewhere.
    overridden: dict[str, object]

    @cached_property
    def changed_fields(self) -> list[str]:
        return differing_fields(self.save.seen.definition, self.save.definition) if self.save.seen else []

    @property
    def columns(self) -> dict[str, str]:
        applied = self.save.definition.model_copy(update=self.overridden)
        return {
            "file": self.file,
            "file_draft": self.draft.model_dump_json(),
            "file_config": applied.model_dump_json(),
        }

    def following(self, automation_id: int) -> "Step":
        save = replace(self.save, definition=with_trigger(self.save.definition, automation_id=automation_id))
        return replace(self, draft=with_trigger(self.draft, automation_id=automation_id), save=save)


class Planner:
    def __init__(self, ctx: Context, *, force: bool) -> None:
        self._ctx, self._force, self._lookups = ctx, force, Lookups(ctx)

    def step_for(self, match: Match, *, followed_id: int | None) -> Step:
        fields, template = self._given(match.entry)
        draft = drafts.from_fields(self._lookups, fields, template, branch=_branch_filled_in(match))
        draft = with_trigger(draft, automation_id=followed_id)
        if match.saved is None:
            step = Step(match.file, draft, self._prepare(match, draft), {})
        else:
            step = self._merged(match, match.saved, draft)
        return replace(step, save=replace(step.save, group_id=match.group_id))

    def settings_of(self, group: Entry) -> Definition:
        return completed(self._ctx, drafts.for_group(self._lookups, *self._given(group)))

    def disabling(self, saved: Automation, *, group_id: str | None) -> Step:
        """Disables an automation as if its file said so, so that the file's return enables it again."""
        applied = saved.applied_definition
        kept = {name: getattr(applied, name) for name in saved.edited_fields if name != "enabled"}
        save = Save(saved, saved.definition.changed(enabled=False), [], saved.needs_review, group_id)
        return Step(str(saved.file), applied_draft(saved).changed(enabled=False), save, kept)

    def _given(self, entry: Entry) -> tuple[dict[str, Any], Template | None]:
        named = entry.fields | {"name": entry.fields.get("name") or name_of(entry.document.file)}
        return entry.fields if entry.template else named, templates.chosen(self._ctx, entry.template)

    def _prepare(self, match: Match, draft: Definition) -> Save:
        # Once nothing is left of an agent's edit, the user's own file is all that there is to review.
        by = Actor.DASHBOARD if self._force else Actor.PROGRAM
        return saving.prepare(
            self._ctx,
            draft,
            seen=match.saved,
            by=by,
            lookups=self._lookups,
            copies_of=match.group_id,
            unreviewed=match.entry.needs_review,
        )

    def _merged(self, match: Match, saved: Automation, draft: Definition) -> Step:
        current, applied = saved.definition, saved.applied_definition
        from_file = set(differing_fields(applied_draft(saved), draft))
        if from_file & _BASE_BRANCH_DEPENDS_ON:
            from_file.add("base_branch")
        kept = {name: getattr(applied, name) for name in saved.edited_fields if name not in from_file}
        changes = {name: getattr(draft, name) for name in from_file}
        if self._force:
            changes, kept = changes | kept, {}
        if not changes:
            return Step(match.file, draft, Save(saved, current, [], saved.needs_review, None), kept)

        step = Step(match.file, draft, self._prepare(match, current.changed(**changes)), kept)
        if not self._force:
            _require_no_overwrite(match, saved, step.changed_fields)
        return step


def _branch_filled_in(match: Match) -> str | None:
    """Returns the base branch that an earlier apply chose, on which commands go on being detected."""
    if match.saved is None or applied_draft(match.saved).base_branch:
        return None
    applied = match.saved.applied_definition
    return applied.base_branch if (applied.host, applied.workspace) == match.place else None


def _require_no_overwrite(match: Match, saved: Automation, changed: list[str]) -> None:
    if saved.file is None and changed:
        raise match.entry.refusal(
            f"No file manages {saved.name!r} (id:{saved.id}), which has this name and workspace but differs "
            f"in {', '.join(changed)}. Add --force to let this file replace it, or choose another name.",
            "name",
        )
    if clashes := [name for name in saved.edited_fields if name in changed]:
        raise match.entry.refusal(
            f"{saved.name!r} was edited in the dashboard or the API, and this file changes "
            f"{', '.join(clashes)} too. Copy the edit from `dawnrun show id:{saved.id}`, "
            "or add --force to overwrite it.",
            clashes[0],
        )
