"""Saves cloud automations on GitHub, and keeps the database's copy of them and their runs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlmodel import Session, col, select, update

from app.cloud.target import add_run, link_of, of_task, run_of, save_status
from app.context import Context
from app.core.definition import Definition
from app.core.github.cloud import CloudTarget
from app.core.github.trigger import GitHubTrigger
from app.core.limits import NAME_CHARACTERS
from app.core.problems import Conflict, Problem
from app.core.runs.statuses import Cause
from app.core.triggers import Schedule
from app.github import automations as originals
from app.github.automations import CloudAutomation
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.github.repositories import require_eligible
from app.github.trigger_map import TriggerMap, from_trigger_map, to_trigger_map
from app.store import automations, preferences, runs
from app.store.tables import Automation, CloudLink, CloudTask, Run


def save(ctx: Context, seen: Automation | None, definition: Definition, *, needs_review: bool) -> Automation:
    """Creates or edits an automation, first on GitHub and then in the database."""
    assert definition.cloud
    repository = definition.cloud.repository
    with connect_signed_in(ctx.settings) as github:
        if seen:
            original = _edit(ctx, github, seen, definition, needs_review=needs_review)
        else:
            fields = _fields(definition) | _trigger_fields(ctx, definition, repository, saved=None)
            require_eligible(github, repository)
            original = originals.create(github, repository, fields)
    with ctx.db.write() as tx:
        automation = _save_copy(ctx, tx, github, repository, original)
        automation.needs_review = needs_review
    return automation


def delete(ctx: Context, link: CloudLink) -> None:
    with connect_signed_in(ctx.settings) as github:
        originals.delete(github, link.repository, link.github_id)
    _remove_copy(ctx, link)


def refresh_all(ctx: Context, *, also: str | None = None) -> int:
    """Refreshes every cloud automation, and returns how many there are.

    Those that other people share are found only in a repository that is known already, or named in `also`.
    """
    # Read before GitHub's lists, so that one created meanwhile is not taken for deleted.
    with ctx.db.read() as tx:
        links = tx.exec(select(CloudLink)).all()
    found, failures = 0, []
    with connect_signed_in(ctx.settings) as github:
        names = [also, *(link.repository for link in links), *originals.own_automations(github).values()]
        for repository in sorted({name.lower() for name in names if name}):
            try:
                theirs = [link for link in links if link.repository == repository]
                found += _refresh(ctx, github, repository, theirs, with_others=True)
            except RateLimited:
                raise
            except Problem as problem:
                failures.append(f"{repository} could not be refreshed. {problem}")
    if failures:
        raise Conflict(" ".join(failures))
    return found


def refresh_one(ctx: Context, automation_id: int) -> bool:
    """Refreshes one cloud automation. If GitHub no longer has it, deletes the copy and returns False."""
    with ctx.db.read() as tx:
        link = link_of(tx, automation_id)
    with connect_signed_in(ctx.settings) as github:
        return bool(_refresh(ctx, github, link.repository, [link], with_others=False))


def _edit(
    ctx: Context, github: GitHub, seen: Automation, definition: Definition, *, needs_review: bool
) -> CloudAutomation:
    """Sends only the fields that the user changed, so that edits made on GitHub meanwhile are kept."""
    before = _fields(seen.definition)
    changes = {name: value for name, value in _fields(definition).items() if value != before[name]}
    if needs_review:
        changes["enabled"] = False
    with ctx.db.read() as tx:
        link = link_of(tx, seen.id)
    saved = originals.get(github, link.repository, link.github_id)
    # An untouched schedule keeps its time in UTC, also after the clocks have changed.
    if definition.trigger != seen.definition.trigger:
        changes |= _trigger_fields(ctx, definition, link.repository, saved=saved.triggers)
    return originals.edit(github, link.repository, saved, changes)


def _fields(definition: Definition) -> dict[str, Any]:
    assert definition.cloud
    same = definition.model_dump(include={"name", "prompt", "enabled"})
    cloud = {"type": definition.cloud.owner, "tools": list(definition.cloud.tools)}
    return same | cloud | {"model": definition.model or ""}


def _trigger_fields(
    ctx: Context, definition: Definition, repository: str, *, saved: TriggerMap | None
) -> dict[str, Any]:
    trigger = definition.trigger
    triggers = to_trigger_map(trigger, repository=repository, local_now=_local_now(ctx), saved=saved)
    if isinstance(trigger, GitHubTrigger):
        return {"triggers": triggers, "require_actor_write_permission": not trigger.include_non_writers}
    return {"triggers": triggers}


def _save_copy(
    ctx: Context, tx: Session, github: GitHub, repository: str, original: CloudAutomation
) -> Automation:
    """Adds or updates the local copy. Its revision increases only if something changed."""
    now, key = ctx.clock.now(), {"repository": repository.lower(), "github_id": original.id}
    automation = tx.exec(select(Automation).join(CloudLink).filter_by(**key)).first()
    # GitHub ignores the case of a name, so the spelling that was saved first stays.
    if automation and automation.definition.cloud:
        repository = automation.definition.cloud.repository
    trigger, others = from_trigger_map(
        original.triggers,
        repository=repository,
        include_non_writers=not original.require_actor_write_permission,
        local_now=_local_now(ctx),
    )
    fields = {
        "name": original.name[:NAME_CHARACTERS],
        "prompt": original.prompt,
        "enabled": original.enabled,
        "trigger": trigger,
        "model": original.model or None,
        "cloud": CloudTarget(repository=repository, owner=original.type, tools=original.tools),
    }
    automation, definition = automation or Automation(created_at=now, updated_at=now), Definition.read(fields)
    if automation.config != definition.model_dump_json():
        automations.define(tx, automation, definition, now=now, zone=ctx.clock.zone())
    url = f"{github.web_url}/{repository}"
    tx.merge(CloudLink(automation_id=automation.id, url=url, other_triggers=[*others], problem=None, **key))
    return automation


def _remove_copy(ctx: Context, link: CloudLink) -> None:
    with ctx.db.write() as tx:
        if automation := tx.get(Automation, link.automation_id):
            tx.delete(automation)


def _refresh(
    ctx: Context, github: GitHub, repository: str, links: Sequence[CloudLink], *, with_others: bool
) -> int:
    """Refreshes these automations, and perhaps the repository's others. Returns how many GitHub has."""
    known = {link.github_id: link for link in links}
    try:
        # Only the list tells an automation that has gone from a repository that the token can't see.
        listed = [each for each in originals.ids_in(github, repository) if with_others or each in known]
        for gone in known.keys() - listed:
            _remove_copy(ctx, known[gone])
        for github_id in listed:
            original = originals.get(github, repository, github_id)
            with ctx.db.write() as tx:
                automation = _save_copy(ctx, tx, github, repository, original)
            _sync_runs(ctx, github, automation.id)
    except Problem as problem:
        theirs = col(CloudLink.automation_id).in_([link.automation_id for link in links])
        with ctx.db.write() as tx:
            tx.exec(update(CloudLink).where(theirs).values(problem=f"This may be out of date. {problem}"))
        raise
    return len(listed)


def _sync_runs(ctx: Context, github: GitHub, automation_id: int) -> None:
    """Adds the runs that GitHub started by itself, and updates the active ones."""
    with ctx.db.read() as tx:
        link, days = link_of(tx, automation_id), preferences.read(tx).retention_days
        ended = select(CloudTask.task_id).join(Run).where(Run.automation_id == automation_id, ~runs.IS_ACTIVE)
        ended_task_ids = set(tx.exec(ended))
    seen = [
        (task, of_task(github, link.repository, task))
        for task in reversed(originals.history(github, link.repository, link.github_id))
        # What retention has removed must not come back.
        if task.id not in ended_task_ids
        and not (days and task.created_at < ctx.clock.now() - timedelta(days=days))
    ]
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        cause = _cause(automation.definition, link)
        for task, latest in seen:
            run = run_of(tx, automation_id, task.id) or add_run(
                tx, automation, link, cause, at=task.created_at, task_id=task.id
            )
            save_status(ctx, tx, run.id, latest)


def _cause(definition: Definition, link: CloudLink) -> Cause:
    """Infers a run's cause from the trigger, since GitHub does not say what started a task."""
    if link.answers_events(definition):
        return Cause.EVENT
    return Cause.SCHEDULE if isinstance(definition.trigger, Schedule) or link.other_triggers else Cause.MANUAL


def _local_now(ctx: Context) -> datetime:
    return ctx.clock.now().astimezone(ctx.clock.zone())
