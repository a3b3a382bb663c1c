"""Finds a trigger's new events by polling, since no webhook can reach this machine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from pydantic import AwareDatetime

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import CHOICES, GitHubTrigger
from app.core.problems import Invalid, NotFound
from app.core.runs.events import OutsideText
from app.github import workflows
from app.github.client import GitHub
from app.github.errors import Refused
from app.github.feeds import OVERLAP, Feed, Position, Positions
from app.github.issues import get_issue
from app.github.own_activity import LoadOwnChanges, has_signature, is_own_change
from app.github.replies import Comment, Issue, IssueEvent, Login, Post, PullRequest, Reply, Review, is_copilot
from app.github.repositories import can_write

T = TypeVar("T")
Events = Iterator[RepositoryEvent]
MAX_HEADS = 1000
# The names in an issue's history, and the endings of their trigger ids.
CHANGES = {
    "closed": "closed",
    "reopened": "reopened",
    "labeled": "labeled",
    "assigned": "assigned",
    "merged": "merged",
    "ready_for_review": "ready_for_review",
    "convert_to_draft": "converted_to_draft",
    "review_requested": "review_requested",
    "review_dismissed": "review_dismissed",
}
_BY_CREATION = {"sort": "created", "direction": "desc"}
_BY_UPDATE = {"sort": "updated", "direction": "desc"}
_ALL_TIME = timedelta(days=100 * 365)


class Found(NamedTuple):
    # Oldest first. Store them and the positions in one transaction.
    events: list[RepositoryEvent]
    positions: Positions
    is_cut_short: bool = False


class _Push(Reply):
    after: str
    timestamp: AwareDatetime
    actor: Login = ""


class _ChangedFile(Reply):
    filename: OutsideText
    previous_filename: OutsideText = ""


def poll(
    github: GitHub, trigger: GitHubTrigger, positions: Positions, *, load_own_changes: LoadOwnChanges
) -> Found:
    """Returns the trigger's events since the positions. A list that has none starts from the present."""
    readers: dict[str, Callable[[Feed], Events]] = {
        "openings": _openings,
        "changes": partial(_changes, load_own_changes=load_own_changes),
        "timeline_comments": _timeline_comments,
        "review_comments": _review_comments,
        "pushes": _pushes,
        "reviews": _reviews,
        "workflow_failures": workflows.new_failures,
    }
    feeds = {name: Feed(github, trigger.repository, positions.get(name)) for name in _feeds_for(trigger)}
    found: list[RepositoryEvent] = []
    for name, feed in feeds.items():
        found += readers[name](feed)
        feed.position.forget_oldest()
    is_writer = cache(partial(can_write, github, trigger.repository))
    wanted = [
        workflows.with_failed_jobs(github, event)
        for event in sorted(found, key=lambda event: event.at)
        # What Copilot does may be the work of a run, which must not start the next.
        if not is_copilot(event.actor)
        and trigger.matches(event, _changed_paths(github, event))
        and (trigger.include_non_writers or workflows.only_writers_cause(event) or is_writer(event.actor))
    ]
    moved = {name: feed.position for name, feed in feeds.items()}
    return Found(wanted, moved, any(feed.is_cut_short for feed in feeds.values()))


def starting_at(now: datetime, trigger: GitHubTrigger) -> Positions:
    """Returns positions from which a later poll finds what happens after now, without asking GitHub."""
    return {name: Position(since=now + timedelta(seconds=1)) for name in _feeds_for(trigger)}


def _feeds_for(trigger: GitHubTrigger) -> list[str]:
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


def _openings(feed: Feed) -> Events:
    for issue in feed.read(Issue, "issues", {"state": "all", **_BY_CREATION}, lambda it: it.created_at):
        if feed.take(issue.id, issue.created_at) and not has_signature(issue.body):
            yield _event(feed, issue, "opened", issue.id, at=issue.created_at, actor=issue.user)


def _changes(feed: Feed, load_own_changes: LoadOwnChanges) -> Events:
    for change in feed.read(IssueEvent, "issues/events", {}, lambda it: it.created_at):
        issue, at = change.issue, change.created_at
        if not (feed.take(change.id, at) and issue and change.event in CHANGES):
            continue
        # A merge closes its pull request too, and that is one event, not two.
        if change.event == "closed" and issue.merged_at and issue.merged_at <= at:
            continue
        if not is_own_change(feed.github, feed.repository, issue.number, change, load_own_changes):
            # For an assignment, `actor` can be the assignee.
            actor = change.assigner or change.actor
            added = {"label_added": change.label, "assignee_added": change.assignee}
            yield _event(feed, issue, CHANGES[change.event], change.id, at=at, actor=actor, **added)


def _timeline_comments(feed: Feed) -> Events:
    issue_numbered = cache(partial(get_issue, feed.github, feed.repository))
    for comment in feed.read(Comment, "issues/comments", _BY_CREATION, lambda it: it.created_at):
        if feed.take(comment.id, comment.created_at) and not has_signature(comment.body):
            with suppress(NotFound):
                issue = issue_numbered(int(comment.issue_url.rpartition("/")[2]))
                yield _comment(feed, issue, comment, "timeline_comment", comment.created_at)


def _review_comments(feed: Feed) -> Events:
    """Yields comments on lines, each dated by its review, since it may have been drafted long before."""
    for pull in _updated_pulls(feed):
        # Read before the reviews, so that each comment's review is among those.
        comments = list(_each_of(feed.github, feed.repository, pull.number, Comment, "comments"))
        reviews = _each_of(feed.github, feed.repository, pull.number, Review, "reviews") if comments else ()
        submitted = {review.id: review.submitted_at for review in reviews}
        for comment in comments:
            if not (published_at := submitted.get(comment.pull_request_review_id or 0, comment.created_at)):
                continue
            if feed.take(comment.id, at := max(published_at, comment.created_at)):
                yield _comment(feed, pull, comment, "review_comment", at)


def _reviews(feed: Feed) -> Events:
    for pull in _updated_pulls(feed):
        for review in _each_of(feed.github, feed.repository, pull.number, Review, "reviews"):
            at, state = review.submitted_at, review.state.lower()
            if at and state in CHOICES["states"] and feed.take(review.id, at):
                facts = _facts_of(review) | {"review_state": state}
                yield _event(feed, pull, "review_submitted", review.id, at=at, **facts)


def _updated_pulls(feed: Feed) -> Iterator[PullRequest]:
    """Yields those that changed since they were last read, or so lately that GitHub may show more by now."""
    for pull in feed.read(PullRequest, "pulls", {"state": "all", **_BY_UPDATE}, lambda it: it.updated_at):
        name, at = f"#{pull.number}", pull.updated_at
        has_changed = feed.position.seen.get(name) != at
        feed.take(name, at)
        if at >= feed.position.since and (has_changed or at > feed.github.server_time - OVERLAP):
            yield pull


def _pushes(feed: Feed) -> Events:
    heads = feed.position.heads
    # At first it lists every open pull request, however old, to learn its last commit.
    look_back = timedelta() if heads else _ALL_TIME
    for pull in feed.read(PullRequest, "pulls", _BY_UPDATE, lambda it: it.updated_at, look_back=look_back):
        old, new = heads.pop(pull.number, ""), pull.commit[:12]
        heads[pull.number] = new
        is_unseen = feed.take(pull.number, pull.updated_at)
        # Dawnrun pushes to its own pull requests under the user's login.
        if old == new or not (old or is_unseen) or has_signature(pull.body):
            continue
        push = _last_push(feed.github, pull)
        if old or (push and push.timestamp > max(pull.created_at, feed.position.since)):
            identity, actor = f"{pull.number}:{old}..{new}", push.actor if push else pull.user
            yield _event(feed, pull, "synchronize", identity, at=pull.updated_at, actor=actor)
    feed.position.heads = dict(list(heads.items())[-MAX_HEADS:])


def _last_push(github: GitHub, pull: PullRequest) -> _Push | None:
    """Returns the push of the pull request's last commit, if the token may read where its branch is."""
    path, branch = f"/repos/{pull.source_repository}/activity", {"ref": f"refs/heads/{pull.branch}"}
    with suppress(NotFound, Refused, Invalid):
        pushes = github.get(list[_Push], path, branch) if pull.source_repository else []
        return next((push for push in pushes if push.after == pull.commit), None)
    return None


def _changed_paths(github: GitHub, event: RepositoryEvent) -> Iterator[str]:
    for file in _each_of(github, event.repository, event.number, _ChangedFile, "files"):
        yield from filter(None, (file.filename, file.previous_filename))


def _each_of(github: GitHub, repository: str, number: int, shape: type[T], part: str) -> Iterator[T]:
    # The pull request may be gone, or too large to list. Asking again would hold up every later event.
    with suppress(Invalid, NotFound):
        yield from github.each(shape, f"/repos/{repository}/pulls/{number}/{part}")


def _comment(feed: Feed, on: Issue, comment: Comment, kind: str, at: datetime) -> RepositoryEvent:
    return _event(feed, on, "comment", f"{kind}:{comment.id}", at=at, comment_type=kind, **_facts_of(comment))


def _facts_of(post: Post) -> dict[str, Any]:
    return {"actor": post.user, "comment": post.body, "url": post.html_url}


def _event(feed: Feed, on: Issue, what: str, identity: object, **facts: Any) -> RepositoryEvent:
    event = f"{'pull_request' if on.is_pull_request else 'issue'}_{what}"
    return RepositoryEvent(
        key=f"{feed.repository.lower()}:{event}:{identity}",
        event=event,
        repository=feed.repository,
        number=on.number,
        title=on.title,
        body=on.body,
        author=on.user,
        labels=on.labels,
        assignees=on.assignees,
        is_open=on.state == "open",
        is_draft=on.draft,
        is_merged=on.merged_at is not None,
        **{"url": on.html_url, **facts},
    )
