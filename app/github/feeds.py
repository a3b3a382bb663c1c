"""Reads GitHub's lists of a repository's activity as events."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import CHOICES
from app.core.problems import NotFound
from app.github import workflows
from app.github.client import MAX_PAGES, PAGE_SIZE, GitHub, Params
from app.github.issues import get_issue
from app.github.own_activity import LoadOwnChanges, has_signature, is_own_change
from app.github.position import BEGINNING, MAX_HEADS, OVERLAP, Position
from app.github.replies import Comment, Issue, IssueEvent, PullRequest, Review

T = TypeVar("T")
Dated = TypeVar("Dated", Issue, Comment, IssueEvent)
FeedResult = tuple[list[RepositoryEvent], Position]

log = logging.getLogger(__name__)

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


@dataclass
class Feeds:
    """Reads a repository's lists. Each method takes a position, and returns the new events and position.

    A position of None means a first reading, which finds no events.
    """

    github: GitHub
    repository: str
    load_own_changes: LoadOwnChanges
    _issues: dict[int, Issue | None] = field(default_factory=dict)
    _reviews: dict[int, list[Review]] = field(default_factory=dict)

    def openings(self, position: Position | None) -> FeedResult:
        issues, position = self._newly_created(
            Issue, "issues", {"state": "all", **_BY_CREATION, **_since(position)}, position
        )
        return [
            self._event(issue, "opened", issue.id, at=issue.created_at, actor=issue.user.login)
            for issue in issues
            if not has_signature(issue.body)
        ], position

    def changes(self, position: Position | None) -> FeedResult:
        changes, position = self._newly_created(IssueEvent, "issues/events", {}, position)
        return [event for change in changes if (event := self._change(change))], position

    def timeline_comments(self, position: Position | None) -> FeedResult:
        params = {**_BY_CREATION, **_since(position)}
        comments, position = self._newly_created(Comment, "issues/comments", params, position)
        events = (self._comment(comment, "timeline_comment", comment.created_at) for comment in comments)
        return list(filter(None, events)), position

    def review_comments(self, position: Position | None) -> FeedResult:
        """Reads comments on lines, each dated by its review, since it may have been drafted long before."""
        params = {**_BY_UPDATE, **_since(position)}
        comments, etag = self._read(Comment, "pulls/comments", params, position, lambda it: it.updated_at)
        times, events = {f"#{comment.number}": comment.updated_at for comment in comments}, []
        for name, comment in {str(comment.id): comment for comment in comments}.items():
            if (at := self._published_at(comment)) is None:
                continue
            times[name] = at
            if position and position.is_new(name, at):
                events.append(self._comment(comment, "review_comment", at))
        return list(filter(None, events)), (position or Position()).after(times, etag)

    def pushes(self, position: Position | None) -> FeedResult:
        # The first reading lists every open pull request, however old, to learn its head commit.
        position = position or Position()
        pulls, etag = self._read(PullRequest, "pulls", _BY_UPDATE, position, lambda pull: pull.updated_at)
        heads, events = dict(position.heads), []
        for pull in pulls:
            old, new = heads.pop(pull.number, None), pull.head.sha[:12]
            heads[pull.number] = new
            if old not in (None, new):
                # This list doesn't say who pushed, so the push is attributed to the author.
                push, author = f"{pull.number}:{old}..{new}", pull.user.login
                events.append(self._event(pull, "synchronize", push, at=pull.updated_at, actor=author))
        position = position.after({str(pull.number): pull.updated_at for pull in pulls}, etag)
        return events, position.model_copy(update={"heads": dict(list(heads.items())[-MAX_HEADS:])})

    def reviews(self, position: Position | None) -> FeedResult:
        params = {"state": "all", **_BY_UPDATE}
        pulls, etag = self._read(PullRequest, "pulls", params, position, lambda pull: pull.updated_at)
        times, events = {f"#{pull.number}": pull.updated_at for pull in pulls}, []
        for pull in pulls:
            for review in self._reviews_of(pull.number):
                at, state = review.submitted_at, review.state.lower()
                if at is None or state not in CHOICES["states"]:
                    continue
                times[str(review.id)] = at
                if position and position.is_new(str(review.id), at):
                    facts = {"review_state": state, "at": at, **_comment_fields(review)}
                    events.append(self._event(pull, "review_submitted", review.id, **facts))
        return events, (position or Position()).after(times, etag)

    def workflow_failures(self, position: Position | None) -> FeedResult:
        return workflows.new_failures(self.github, self.repository, position)

    def _change(self, change: IssueEvent) -> RepositoryEvent | None:
        if not (issue := change.issue) or change.event not in CHANGES:
            return None
        # A merge closes its pull request too, and that is one event, not two.
        if change.event == "closed" and issue.merged_at and issue.merged_at <= change.created_at:
            return None
        if is_own_change(self.github, self.repository, issue.number, change, self.load_own_changes):
            return None
        return self._event(
            issue,
            CHANGES[change.event],
            change.id,
            at=change.created_at,
            # For an assignment, `actor` can be the assignee.
            actor=(change.assigner or change.actor).login,
            label_added=change.label.name,
            assignee_added=change.assignee.login,
        )

    def _comment(self, comment: Comment, kind: str, at: datetime) -> RepositoryEvent | None:
        if has_signature(comment.body) or not (issue := self._issue(comment.number)):
            return None
        facts = {"comment_type": kind, "at": at, **_comment_fields(comment)}
        return self._event(issue, "comment", f"{kind}:{comment.id}", **facts)

    def _published_at(self, comment: Comment) -> datetime | None:
        """Returns when a review comment became public, or None while its review is still pending."""
        for review in self._reviews_of(comment.number) if comment.pull_request_review_id else []:
            if review.id == comment.pull_request_review_id:
                return review.submitted_at and max(review.submitted_at, comment.created_at)
        return comment.created_at

    def _reviews_of(self, number: int) -> list[Review]:
        if number not in self._reviews:
            path = f"/repos/{self.repository}/pulls/{number}/reviews"
            try:
                self._reviews[number] = list(self.github.each(Review, path))
            except NotFound:
                self._reviews[number] = []
        return self._reviews[number]

    def _issue(self, number: int) -> Issue | None:
        if number not in self._issues:
            try:
                self._issues[number] = get_issue(self.github, self.repository, number)
            except NotFound:
                self._issues[number] = None
        return self._issues[number]

    def _newly_created(
        self, shape: type[Dated], path: str, params: Params, position: Position | None
    ) -> tuple[list[Dated], Position]:
        items, etag = self._read(shape, path, params, position, lambda item: item.created_at)
        # An item that arrives between two page requests makes another appear on both pages.
        unique = {str(item.id): item for item in items}
        new = [item for name, item in unique.items() if position and position.is_new(name, item.created_at)]
        return new, (position or Position()).after(
            {name: item.created_at for name, item in unique.items()}, etag
        )

    def _read(
        self,
        shape: type[T],
        path: str,
        params: Params,
        position: Position | None,
        time_of: Callable[[T], datetime],
    ) -> tuple[list[T], str | None]:
        """Reads a newest-first list back to the position.

        Returns that part, oldest first, and the list's ETag.
        """
        since, etag = (position.since, position.etag) if position else (None, None)
        items: list[T] = []
        for page in self.github.pages(shape, f"/repos/{self.repository}/{path}", params, etag=etag):
            etag = etag if items else page.etag
            items += page.items
            since = since or (max(map(time_of, items)) - OVERLAP if items else BEGINNING)
            if items and time_of(items[-1]) < since:
                break
        else:
            if len(items) >= MAX_PAGES * PAGE_SIZE:
                log.warning("Read only the newest %d of %s in %s.", len(items), path, self.repository)
        return [item for item in reversed(items) if since and time_of(item) >= since], etag

    def _event(self, on: Issue | PullRequest, what: str, identity: object, **facts: Any) -> RepositoryEvent:
        event = f"{'issue' if isinstance(on, Issue) and not on.pull_request else 'pull_request'}_{what}"
        return RepositoryEvent(
            key=f"{self.repository.lower()}:{event}:{identity}",
            event=event,
            repository=self.repository,
            number=on.number,
            title=on.title,
            body=on.body,
            author=on.user.login,
            labels=on.label_names,
            assignees=tuple(assignee.login for assignee in on.assignees),
            is_open=on.state == "open",
            is_draft=on.draft,
            is_merged=on.merged_at is not None,
            **{"url": on.html_url, **facts},
        )


def _comment_fields(comment: Comment | Review) -> dict[str, Any]:
    return {"actor": comment.user.login, "comment": comment.body, "url": comment.html_url}


def _since(position: Position | None) -> Params:
    return {"since": f"{position.since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"} if position else {}
