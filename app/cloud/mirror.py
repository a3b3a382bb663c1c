"""Keeps the database's copy of cloud automations and their runs, and refreshes it from GitHub."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from sqlmodel import Session, col, select, update

from app.cloud import progress
from app.context import Context
from app.core.definition import Definition
from app.core.github.cloud import CloudTarget
from app.core.limits import NAME_CHARACTERS
from app.core.problems import Conflict, Problem
from app.core.runs.statuses import Cause
from app.core.triggers import Schedule
from app.github.automations import CloudAutomation, get, history, list_in, repositories_in_use
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.github.trigger_map import from_trigger_map
from app.store import automations, preferences, runs
from app.store.tables import Automation, CloudLink, CloudTask, Run


def local_now(ctx: Context) -> datetime:
    return ctx.clock.now().astimezone(ctx.clock.zone())


def link_of(tx: Session, automation_id: int) -> CloudLink:
    name = automations.get(tx, automation_id).name
    if link := tx.get(CloudLink, automation_id):
        return link
    raise Conflict(f"{name!r} is a local automation, so GitHub has nothing of it.")


def save_automation(
    ctx: Context, tx: Session, github: GitHub, repository: str, original: CloudAutomation
) -> Automation:
    """Adds or updates the local copy. Its revision increases only if something changed."""
    now = ctx.clock.now()
    key = {"repository": repository.lower(), "github_id": original.id}
    link = tx.exec(select(CloudLink).filter_by(**key)).first()
    automation = (
        automations.get(tx, link.automation_id) if link else Automation(created_at=now, updated_at=now)
    )
    # GitHub ignores the case of a name, so the spelling that was saved first stays.
    if link and automation.definition.cloud:
        repository = automation.definition.cloud.repository
    definition, other_triggers = _to_definition(ctx, repository, original)
    if automation.config != definition.model_dump_json():
        automations.define(tx, automation, definition, now=now, zone=ctx.clock.zone())
    url = f"{github.web_url}/{repository}"
    tx.merge(
        CloudLink(automation_id=automation.id, url=url, other_triggers=other_triggers, problem=None, **key)
    )
    return automation


def _sync_runs(ctx: Context, github: GitHub, automation_id: int) -> None:
    """Adds the runs that GitHub started by itself, and updates the active ones."""
    with ctx.db.read() as tx:
        link, days = link_of(tx, automation_id), preferences.read(tx).retention_days
        ended = select(CloudTask.task_id).join(Run).where(Run.automation_id == automation_id, ~runs.IS_ACTIVE)
        ended_task_ids = set(tx.exec(ended))
    seen = [
        (task, progress.of_task(github, link.repository, task))
        for task in reversed(history(github, link.repository, link.github_id))
        # What retention has removed must not come back.
        if task.id not in ended_task_ids
        and not (days and task.created_at < ctx.clock.now() - timedelta(days=days))
    ]
    with ctx.db.write() as tx:
        automation = automations.get(tx, automation_id)
        cause = _cause(automation.definition, link)
        for task, latest in seen:
            run = run_of(tx, automation_id, task.id) or progress.add_run(
                tx, automation, link, cause, at=task.created_at, task_id=task.id
            )
            progress.save_status(ctx, tx, run.id, latest)


def run_of(tx: Session, automation_id: int, task_id: str) -> Run | None:
    query = select(Run).join(CloudTask).where(Run.automation_id == automation_id)
    return tx.exec(query.where(col(CloudTask.task_id) == task_id)).first()


def remove(ctx: Context, automation_id: int) -> None:
    with ctx.db.write() as tx:
        if automation := tx.get(Automation, automation_id):
            tx.delete(automation)


def _to_definition(ctx: Context, repository: str, original: CloudAutomation) -> tuple[Definition, list[str]]:
    trigger, read_only = from_trigger_map(
        original.triggers,
        repository=repository,
        include_non_writers=original.include_non_writers,
        local_now=local_now(ctx),
    )
    fields = {
        "name": original.name[:NAME_CHARACTERS],
        "prompt": original.prompt,
        "enabled": original.enabled,
        "trigger": trigger,
        "model": original.model or None,
        "cloud": CloudTarget(repository=repository, owner=original.owner, tools=original.tools),
    }
    return Definition.read(fields), list(read_only)


def _cause(definition: Definition, link: CloudLink) -> Cause:
    """Infers a run's cause from the trigger, since GitHub does not say what started a task."""
    if link.answers_events(definition):
        return Cause.EVENT
    return Cause.SCHEDULE if isinstance(definition.trigger, Schedule) or link.other_triggers else Cause.MANUAL


def refresh_all(ctx: Context, *, also: str | None = None) -> int:
    """Refreshes every cloud automation, and returns how many there are.

    Those that other people share are found only in a repository that is known already, or named in `also`.
    """
    with ctx.db.read() as tx:
        known = tx.exec(select(CloudLink.repository)).all()
    found, failures = 0, []
    with connect_signed_in(ctx.settings) as github:
        names = filter(None, [also, *known, *repositories_in_use(github)])
        for repository in sorted({name.lower() for name in names}):
            try:
                found += _refresh_repository(ctx, github, repository)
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
    with _recording_problems(ctx, [link]), connect_signed_in(ctx.settings) as github:
        # Only the list tells an automation that has gone from a repository that the token can't see.
        if link.github_id not in (each.id for each in list_in(github, link.repository)):
            remove(ctx, automation_id)
            return False
        _sync(ctx, github, link.repository, link.github_id)
    return True


def _refresh_repository(ctx: Context, github: GitHub, repository: str) -> int:
    # Read before GitHub's list, so that one created meanwhile is not taken for deleted.
    with ctx.db.read() as tx:
        links = tx.exec(select(CloudLink).where(CloudLink.repository == repository)).all()
    with _recording_problems(ctx, links):
        listed = [each.id for each in list_in(github, repository)]
        for gone in (link for link in links if link.github_id not in listed):
            remove(ctx, gone.automation_id)
        for github_id in listed:
            _sync(ctx, github, repository, github_id)
    return len(listed)


def _sync(ctx: Context, github: GitHub, repository: str, github_id: str) -> None:
    original = get(github, repository, github_id)
    with ctx.db.write() as tx:
        automation = save_automation(ctx, tx, github, repository, original)
    _sync_runs(ctx, github, automation.id)


@contextmanager
def _recording_problems(ctx: Context, links: Sequence[CloudLink]) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        theirs = col(CloudLink.automation_id).in_([link.automation_id for link in links])
        with ctx.db.write() as tx:
            tx.exec(update(CloudLink).where(theirs).values(problem=f"This may be out of date. {problem}"))
        raise
