"""Makes the saved automations what a folder's files say, in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlmodel import Session

from app.automations import saving
from app.automations.files.folder import name_of, read_folder
from app.automations.files.matching import Match, Matching, in_order, match_all
from app.automations.files.planning import Planner, Step
from app.automations.saving import Writer
from app.automations.triggers.chain import followed_id
from app.automations.validation import missing_secret
from app.context import Context
from app.core.automation_files.mistakes import Mistakes
from app.core.definition import Definition, chosen_fields
from app.core.groups import with_trigger
from app.core.problems import Conflict
from app.store import automations
from app.store.tables import Automation, GroupSettings, read_definition

Action = Literal["create", "update", "disable", "unchanged", "file_gone"]

# Stands for the id of an automation that the same apply has yet to create.
_NOT_SAVED_YET = 0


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


def apply(
    ctx: Context, path: str, *, dry_run: bool = False, prune: bool = False, force: bool = False
) -> list[Outcome]:
    folder, planner, mistakes = read_folder(path), Planner(ctx, force=force), Mistakes()
    with ctx.db.read() as tx:
        everything = automations.everything(tx)
    found = match_all(ctx, folder, everything)
    followed, steps = in_order(folder, found.matches, everything), dict[Match, Step]()
    settings = dict[str, Definition]()
    managed_elsewhere = _managed_elsewhere(everything, found)
    for match, before in followed.items():
        with mistakes.collecting(), match.entry.placing_mistakes():
            steps[match] = planner.step_for(match, followed_id=_id_of(before))
            if not (match.saved or force):
                _require_no_twin(match, steps[match].save.definition, managed_elsewhere)
            if match.entry.group and match.file not in settings:
                settings[match.file] = planner.settings_of(match.entry.group)
    mistakes.raise_any()
    to_disable = [planner.disabling(each, group_id=None) for each in found.unlisted]
    to_disable += [planner.disabling(each, group_id=each.group_id) for each in found.without_file if prune]

    written = dict[Match, Automation]()
    with saving.writing(ctx, dry_run=dry_run) as writer:
        # Holding the rows also spares each write a query.
        present = automations.everything(writer.tx)
        if _managed(present) != _managed(everything):
            raise Conflict("Another apply changed the automations meanwhile, so this one did not. Try again.")
        for match, step in steps.items():
            if isinstance(before := followed[match], Match) and not before.saved:
                steps[match] = step.following(written[before].id)
            with match.entry.placing_mistakes():
                written[match] = _write(writer, steps[match])
        for file, given in settings.items():
            _write_group(writer.tx, given, {each: steps[each] for each in steps if each.file == file}, force)
        disabled = [(step, _write(writer, step)) for step in to_disable]
        writer.recount_groups()
        outcomes = [_outcome(ctx, steps[each], written[each], "update", dry_run=dry_run) for each in steps]
        ended = (_outcome(ctx, *each, "disable") for each in disabled)
        outcomes += [each for each in ended if each.action != "unchanged"]
    gone = [each for each in found.without_file if each.enabled and not prune]
    return outcomes + [Outcome("file_gone", str(each.file), each.name, each.id, {}, {}, []) for each in gone]


def _managed_elsewhere(everything: Sequence[Automation], found: Matching) -> dict[object, Automation]:
    here = {each.id for each in (*found.unlisted, *found.without_file)}
    here |= {match.saved.id for match in found.matches if match.saved}
    return {(each.name, each.workspace): each for each in everything if each.file and each.id not in here}


def _require_no_twin(match: Match, new: Definition, others: Mapping[object, Automation]) -> None:
    """Refuses the twin of an automation that another file manages, as an export would make one."""
    twin = others.get((new.name, new.workspace))
    if twin and twin.definition.prompt.strip() == new.prompt.strip():
        raise match.entry.refusal(
            f"{twin.name!r} exists already, and {twin.file} manages it. Remove one of the two files, "
            "or add --force to have both.",
            "name",
        )


def _managed(everything: Sequence[Automation]) -> set[tuple[int, str]]:
    return {(each.id, each.file) for each in everything if each.file}


def _id_of(followed: Match | Automation | None) -> int | None:
    if isinstance(followed, Match):
        return followed.saved.id if followed.saved else _NOT_SAVED_YET
    return followed.id if followed else None


def _write(writer: Writer, step: Step) -> Automation:
    seen, columns = step.save.seen, step.columns
    if seen is None or step.changed_fields or seen.group_id != step.save.group_id:
        return writer.write(step.save, **columns)
    return writer.unchanged(seen).sqlmodel_update(columns)


def _write_group(tx: Session, settings: Definition, steps: Mapping[Match, Step], force: bool) -> None:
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
    ctx: Context, step: Step, saved: Automation, action: Action, *, dry_run: bool = False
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
