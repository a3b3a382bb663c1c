"""The Refresh action: finds the automations that were created, changed, run or deleted on GitHub."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlmodel import col, select, update

from app.cloud import mirror
from app.context import Context
from app.core.problems import Conflict, Problem
from app.github import automations
from app.github.client import GitHub, connect_signed_in
from app.github.errors import RateLimited
from app.store.tables import CloudLink


def refresh_all(ctx: Context, *, also: str | None = None) -> int:
    """Refreshes every cloud automation, and returns how many there are.

    Those that other people share are found only in a repository that is known already, or named in `also`.
    """
    with ctx.db.read() as tx:
        known = tx.exec(select(CloudLink.repository)).all()
    found, failures = 0, []
    with connect_signed_in(ctx.settings) as github:
        names = filter(None, [also, *known, *automations.repositories_in_use(github)])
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
        link = mirror.link_of(tx, automation_id)
    with _recording_problems(ctx, [link]), connect_signed_in(ctx.settings) as github:
        # Only the list tells an automation that has gone from a repository that the token can't see.
        if link.github_id not in (each.id for each in automations.list_in(github, link.repository)):
            mirror.remove(ctx, automation_id)
            return False
        _sync(ctx, github, link.repository, link.github_id)
    return True


def _refresh_repository(ctx: Context, github: GitHub, repository: str) -> int:
    # Read before GitHub's list, so that one created meanwhile is not taken for deleted.
    with ctx.db.read() as tx:
        links = tx.exec(select(CloudLink).where(CloudLink.repository == repository)).all()
    with _recording_problems(ctx, links):
        listed = [each.id for each in automations.list_in(github, repository)]
        for gone in (link for link in links if link.github_id not in listed):
            mirror.remove(ctx, gone.automation_id)
        for github_id in listed:
            _sync(ctx, github, repository, github_id)
    return len(listed)


def _sync(ctx: Context, github: GitHub, repository: str, github_id: str) -> None:
    original = automations.get(github, repository, github_id)
    with ctx.db.write() as tx:
        automation = mirror.save_automation(ctx, tx, github, repository, original)
    mirror.sync_runs(ctx, github, automation.id)


@contextmanager
def _recording_problems(ctx: Context, links: Sequence[CloudLink]) -> Iterator[None]:
    try:
        yield
    except Problem as problem:
        theirs = col(CloudLink.automation_id).in_([link.automation_id for link in links])
        with ctx.db.write() as tx:
            tx.exec(update(CloudLink).where(theirs).values(problem=f"This may be out of date. {problem}"))
        raise
