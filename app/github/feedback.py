"""Reads what a pull request is asked to mend: its failed workflows, and its reviewers' comments."""

from collections.abc import Container
from functools import cache, partial
from itertools import islice

from app.core.runs.events import visible_excerpt
from app.github import workflows
from app.github.client import GitHub
from app.github.replies import Comment, PullRequest, Review
from app.github.repositories import can_write

# The rest wait for the next look, so that one prompt can hold these.
WORKFLOWS_AT_ONCE = 3
COMMENTS_AT_ONCE = 50
COMMENT_CHARACTERS = 2000

# The facts of each item, by a key that is the same each time that it is read.
Feedback = dict[str, dict[str, object]]


def failed_ci(github: GitHub, repository: str, pull: PullRequest, *, known: Container[str]) -> Feedback:
    new = (each for each in workflows.failures_at(github, repository, pull.commit) if each.key not in known)
    events = (workflows.with_failed_jobs(github, each) for each in islice(new, WORKFLOWS_AT_ONCE))
    return {event.key: event.workflow.facts() for event in events if event.workflow}


def review_comments(github: GitHub, repository: str, pull: PullRequest, *, known: Container[str]) -> Feedback:
    """Returns the submitted comments of those who may write. An approval's own text asks for nothing."""
    path = f"/repos/{repository}/pulls/{pull.number}"
    reviews = list(github.each(Review, f"{path}/reviews"))
    void = {each.id for each in reviews if each.state in ("PENDING", "DISMISSED")}
    written: list[Review | Comment] = [
        *(each for each in reviews if each.id not in void and each.state != "APPROVED"),
        *(
            each
            for each in github.each(Comment, f"{path}/comments")
            if each.pull_request_review_id not in void
        ),
    ]
    is_writer = cache(partial(can_write, github, repository))
    new = (each for each in written if each.body and each.html_url not in known and is_writer(each.user))
    return {each.html_url: _facts(each) for each in islice(new, COMMENTS_AT_ONCE)}


def _facts(written: Review | Comment) -> dict[str, object]:
    facts: dict[str, object] = {"by": visible_excerpt(written.user, 60)}
    if isinstance(written, Comment):
        facts |= {"path": visible_excerpt(written.path, 500), "line": written.line}
    return facts | {"text": visible_excerpt(written.body, COMMENT_CHARACTERS)}
