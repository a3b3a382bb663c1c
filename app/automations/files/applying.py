"""Makes the saved automations what a folder's files say, in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from app.automations import saving
from app.automations.files import chains
from app.automations.files.folder import read_folder
from app.automations.files.matching import Match, Matching, match_all
from app.automations.files.planning import Planner, Step
from app.automations.saving import Writer
from app.context import Context
from app.core.automation_files.mistakes import Mistakes
from app.core.definition import Definition
from app.core.differences import chosen_fields
from app.core.problems import Conflict
from app.store import automations
from app.store.tables import Automation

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


def apply(
    ctx: Context, path: str, *, dry_run: bool = False, prune: bool = False, force: bool = False
) -> list[Outcome]:
    folder, planner, mistakes = read_folder(path), Planner(ctx, force=force), Mistakes()
    with ctx.db.read() as tx:
        everything = automations.everything(tx)
    found = match_all(ctx, folder, everything)
    followed, steps = chains.in_order(folder, found.matches, everything), dict[Match, Step]()
    managed_elsewhere = _managed_elsewhere(everything, found)
    for match, before in followed.items():
        with mistakes.collecting(), match.entry.placing_mistakes():
            steps[match] = planner.step_for(match, followed_id=_id_of(before))
            if not (match.saved or force):
                _require_no_twin(match, steps[match].save.definition, managed_elsewhere)
    mistakes.raise_any()
    to_disable = [planner.disabling(each, group_id=None) for each in found.unlisted]
    to_disable += [planner.disabling(each, group_id=each.group_id) for each in found.without_file if prune]

    outcomes, ids = [], dict[Match, int]()
    with saving.writing(ctx, dry_run=dry_run) as writer:
        # Holding the rows also spares each write a query.
        present = automations.everything(writer.tx)
        if _managed(present) != _managed(everything):
            raise Conflict("Another apply changed the automations meanwhile, so this one did not. Try again.")
        for match, step in steps.items():
            if isinstance(before := followed[match], Match) and not before.saved:
                step = step.following(ids[before])
            with match.entry.placing_mistakes():
                automation = _write(writer, step)
            ids[match] = automation.id
            outcomes.append(_outcome(step, automation, "update", dry_run=dry_run))
        for step in to_disable:
            if (outcome := _outcome(step, _write(writer, step), "disable")).action != "unchanged":
                outcomes.append(outcome)
    gone = [each for each in found.without_file if each.enabled and not prune]
    return outcomes + [Outcome("file_gone", str(each.file), each.name, each.id, {}, {}, []) for each in gone]


def _managed_elsewhere(everything: Sequence[Automation], found: Matching) -> dict[object, Automation]:
    here = {each.id for each in (*found.unlisted, *found.without_file)}
    here |= {match.saved.id for match in found.matches if match.saved}
    return {(each.name, each.workspace): each for each in everything if each.file and each.id not in here}


def _require_no_twin(match: Match, new: Definition, others: Mapping[object, Automation]) -> None:
    """An export of automations that have files already would otherwise make each run twice."""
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
    if seen is None or step.changed_fields:
        return writer.write(step.save, **columns)
    if seen.group_id == step.save.group_id and all(getattr(seen, name) == columns[name] for name in columns):
        return seen
    automation = writer.unchanged(seen).sqlmodel_update(columns)
    automations.set_group(automation, step.save.group_id)
    return automation


def _outcome(step: Step, automation: Automation, if_changed: Action, *, dry_run: bool = False) -> Outcome:
    seen, definition = step.save.seen, step.save.definition
    if seen is None:
        automation_id = None if dry_run else automation.id
        return Outcome("create", step.file, automation.name, automation_id, {}, chosen_fields(definition), [])
    changed = set(step.changed_fields)
    before, after = (each.model_dump(mode="json", include=changed) for each in (seen.definition, definition))
    if seen.file != step.file:
        before["file"], after["file"] = seen.file, step.file
    action = if_changed if after else "unchanged"
    return Outcome(action, step.file, automation.name, seen.id, before, after, list(step.overridden))
