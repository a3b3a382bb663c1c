"""Finding a trigger's new events by asking GitHub, for a machine that no webhook can reach."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import CHOICES, GitHubTrigger
from app.core.problems import Invalid, NotFound
from app.github.client import GitHub
from app.github.cursor import Cursor
from app.github.feeds import Feeds
from app.github.own_activity import Recall
from app.github.replies import ChangedFile, is_copilot
from app.github.repositories import can_write


class Polled(NamedTuple):
    # Oldest first.
    events: list[RepositoryEvent]
    cursor: Cursor


def poll(github: GitHub, trigger: GitHubTrigger, cursor: Cursor | None, *, recall: Recall) -> Polled:
    """Store the events and the new cursor in one transaction. After a Problem, keep the old cursor.

    With no cursor this only finds the present, so pass None when the automation is enabled. A cursor
    may outlive an edit of its trigger: a list that it hasn't read before starts from the present too.
    """
    repository = trigger.repository
    marks = cursor.marks if cursor and cursor.repository == repository.lower() else {}
    feeds = Feeds(github, repository, recall)
    found, new_marks = [], {}
    for name in _feeds_for(trigger):
        events, new_marks[name] = getattr(feeds, name)(marks.get(name))
        found += events

    is_writer = cache(partial(can_write, github, repository))
    wanted = [
        event
        for event in sorted(found, key=lambda event: event.at)
        # What Copilot does may be the work of a run, which must not start the next.
        if not is_copilot(event.actor)
        and trigger.matches(event, _changed_paths(github, event))
        and (trigger.include_non_writers or is_writer(event.actor))
    ]
    return Polled(wanted, Cursor(repository=repository.lower(), marks=new_marks))


def _feeds_for(trigger: GitHubTrigger) -> list[str]:
    """The names of the methods of `Feeds` that the trigger needs."""
    special = {
        "issue_opened": ["openings"],
        "pull_request_opened": ["openings"],
        "issue_comment": ["timeline_comments"],
        "pull_request_comment": [f"{kind}s" for kind in trigger.comment_types or CHOICES["comment_types"]],
        "pull_request_synchronize": ["pushes"],
        "pull_request_review_submitted": ["reviews"],
    }
    names = {name for event in trigger.events for name in special.get(event, ["changes"])}
    # Times are whole seconds, and within one an opening comes first.
    return sorted(names, key=lambda name: (name != "openings", name))


def _changed_paths(github: GitHub, event: RepositoryEvent) -> Iterator[str]:
    # GitHub refuses to list a huge change, and asking again would hold up every later event.
    with suppress(Invalid, NotFound):
        for file in github.each(ChangedFile, f"/repos/{event.repository}/pulls/{event.number}/files"):
            yield from filter(None, (file.filename, file.previous_filename))
