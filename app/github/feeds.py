"""The lists that GitHub keeps of a repository's activity, each read as events."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from app.core.github.event import RepositoryEvent
from app.core.github.trigger import CHOICES
from app.core.problems import NotFound
from app.github.client import MAX_PAGES, PAGE_SIZE, GitHub, Params
from app.github.cursor import BEGINNING, MAX_HEADS, OVERLAP, Mark
from app.github.issues import get_issue
from app.github.own_activity import Recall, is_marked, is_own_change
from app.github.replies import Comment, Issue, IssueEvent, PullRequest, Review

T = TypeVar("T")
Dated = TypeVar("Dated", Issue, Comment, IssueEvent)
Read = tuple[list[RepositoryEvent], Mark]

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
    """Each feed takes its mark, or None on a first reading, which finds nothing."""

    github: GitHub
    repository: str
    recall: Recall
    _issues: dict[int, Issue | None] = field(default_factory=dict)

    def openings(self, mark: Mark | None) -> Read:
        issues, mark = self._created(Issue, "issues", {"state": "all", **_BY_CREATION, **_since(mark)}, mark)
        return [
            self._event(issue, "opened", issue.id, at=issue.created_at, actor=issue.user.login)
            for issue in issues
            if not is_marked(issue.body)
        ], mark

    def changes(self, mark: Mark | None) -> Read:
        changes, mark = self._created(IssueEvent, "issues/events", {}, mark)
        return [event for change in changes if (event := self._change(change))], mark

    def timeline_comments(self, mark: Mark | None) -> Read:
        return self._comments("issues/comments", "timeline_comment", mark)

    def review_comments(self, mark: Mark | None) -> Read:
        return self._comments("pulls/comments", "review_comment", mark)

    def pushes(self, mark: Mark | None) -> Read:
        # The first reading takes in every open pull request, however old, to learn its head.
        mark = mark or Mark()
        pulls, etag = self._read(PullRequest, "pulls", _BY_UPDATE, mark, lambda pull: pull.updated_at)
        heads, events = dict(mark.heads), []
        for pull in pulls:
            old, new = heads.pop(pull.number, None), pull.head.sha[:12]
            heads[pull.number] = new
            if old not in (None, new):
                # GitHub doesn't say here who pushed, so the author answers for the branch.
                push, author = f"{pull.number}:{old}..{new}", pull.user.login
                events.append(self._event(pull, "synchronize", push, at=pull.updated_at, actor=author))
        mark = mark.after({str(pull.number): pull.updated_at for pull in pulls}, etag)
        return events, mark.model_copy(update={"heads": dict(list(heads.items())[-MAX_HEADS:])})

    def reviews(self, mark: Mark | None) -> Read:
        params = {"state": "all", **_BY_UPDATE}
        pulls, etag = self._read(PullRequest, "pulls", params, mark, lambda pull: pull.updated_at)
        times, events = {f"#{pull.number}": pull.updated_at for pull in pulls}, []
        for pull in pulls:
            for review in self.github.each(Review, f"/repos/{self.repository}/pulls/{pull.number}/reviews"):
                at, state = review.submitted_at, review.state.lower()
                if at is None or state not in CHOICES["states"]:
                    continue
                times[str(review.id)] = at
                if mark and mark.is_new(str(review.id), at):
                    facts = {"review_state": state, "at": at, **_said(review)}
                    events.append(self._event(pull, "review_submitted", review.id, **facts))
        return events, (mark or Mark()).after(times, etag)

    def _change(self, change: IssueEvent) -> RepositoryEvent | None:
        if not (issue := change.issue) or change.event not in CHANGES:
            return None
        # A merge closes its pull request too, and that is one event, not two.
        if change.event == "closed" and issue.merged_at and issue.merged_at <= change.created_at:
            return None
        if is_own_change(self.github, self.repository, issue.number, change, self.recall):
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

    def _comments(self, path: str, kind: str, mark: Mark | None) -> Read:
        comments, mark = self._created(Comment, path, {**_BY_CREATION, **_since(mark)}, mark)
        return [
            self._event(issue, "comment", f"{kind}:{it.id}", at=it.created_at, comment_type=kind, **_said(it))
            for it in comments
            if not is_marked(it.body) and (issue := self._issue(it.number))
        ], mark

    def _issue(self, number: int) -> Issue | None:
        if number not in self._issues:
            try:
                self._issues[number] = get_issue(self.github, self.repository, number)
            except NotFound:
                self._issues[number] = None
        return self._issues[number]

    def _created(
        self, shape: type[Dated], path: str, params: Params, mark: Mark | None
    ) -> tuple[list[Dated], Mark]:
        items, etag = self._read(shape, path, params, mark, lambda item: item.created_at)
        # An item that arrives between two pages pushes another onto both.
        unique = {str(item.id): item for item in items}
        new = [item for name, item in unique.items() if mark and mark.is_new(name, item.created_at)]
        return new, (mark or Mark()).after({name: item.created_at for name, item in unique.items()}, etag)

    def _read(
        self, shape: type[T], path: str, params: Params, mark: Mark | None, time_of: Callable[[T], datetime]
    ) -> tuple[list[T], str | None]:
        """Read a newest-first list back to the mark. Return that part, oldest first, and its ETag."""
        since, etag = (mark.since, mark.etag) if mark else (None, None)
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


def _said(remark: Comment | Review) -> dict[str, Any]:
    return {"actor": remark.user.login, "comment": remark.body, "url": remark.html_url}


def _since(mark: Mark | None) -> Params:
    return {"since": f"{mark.since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"} if mark else {}
