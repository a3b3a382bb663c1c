"""Finds a trigger's new events by polling, since no webhook can reach this machine."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import CHOICES, GitHubTrigger
from app.core.problems import Invalid, NotFound
from app.github.client import GitHub
from app.github.feeds import Feeds
from app.github.own_activity import LoadOwnChanges
from app.github.position import Position, Positions
from app.github.replies import ChangedFile, is_copilot
from app.github.repositories import can_write
from app.github.workflows import WRITERS_CAUSES, with_failed_jobs


def poll(
    github: GitHub, trigger: GitHubTrigger, positions: Positions, *, load_own_changes: LoadOwnChanges
) -> tuple[list[RepositoryEvent], Positions]:
    """Returns the trigger's events since the positions, oldest first, and the new positions.

    Store both in one transaction. A list that has no position yet starts from the present.
    """
    repository = trigger.repository
    feeds = Feeds(github, repository, load_own_changes)
    found, new_positions = [], {}
    for name in _feeds_for(trigger):
        events, new_positions[name] = getattr(feeds, name)(positions.get(name))
        found += events

    is_writer = cache(partial(can_write, github, repository))
    wanted = [
        with_failed_jobs(github, event)
        for event in sorted(found, key=lambda event: event.at)
        # What Copilot does may be the work of a run, which must not start the next.
        if not is_copilot(event.actor)
        and trigger.matches(event, _changed_paths(github, event))
        and (trigger.include_non_writers or _only_writers_cause(event) or is_writer(event.actor))
    ]
    return wanted, new_positions


def starting_at(now: datetime, trigger: GitHubTrigger) -> Positions:
    """Returns positions from which a later poll finds what happens after now, without asking GitHub."""
    # A push shows only against an earlier reading.
    return {
        name: Position(since=now + timedelta(seconds=1)) for name in _feeds_for(trigger) if name != "pushes"
    }


def _feeds_for(trigger: GitHubTrigger) -> list[str]:
    """Returns the names of the methods of `Feeds` that the trigger needs."""
    special = {
        "issue_opened": ["openings"],
        "pull_request_opened": ["openings"],
        "issue_comment": ["timeline_comments"],
        "pull_request_comment": [f"{kind}s" for kind in trigger.comment_types or CHOICES["comment_types"]],
        "pull_request_synchronize": ["pushes"],
        "pull_request_review_submitted": ["reviews"],
        "workflow_failed": ["workflow_failures"],
    }
    names = {name for event in trigger.events for name in special.get(event, ["changes"])}
    # GitHub's times are whole seconds, so openings are read first to come first within a second.
    return sorted(names, key=lambda name: (name != "openings", name))


def _only_writers_cause(event: RepositoryEvent) -> bool:
    return event.workflow is not None and event.workflow.cause in WRITERS_CAUSES


def _changed_paths(github: GitHub, event: RepositoryEvent) -> Iterator[str]:
    # GitHub refuses to list a huge change, and asking again would hold up every later event.
    with suppress(Invalid, NotFound):
        for file in github.each(ChangedFile, f"/repos/{event.repository}/pulls/{event.number}/files"):
            yield from filter(None, (file.filename, file.previous_filename))
