"""Writes to issues and pull requests. Every call is idempotent: repeating it changes nothing more."""

from collections.abc import Iterable, Iterator
from typing import Any

from app.core.runs.events import TEXT_CHARACTERS
from app.core.text.mentions import for_github
from app.core.text.secrets import Mask
from app.github.client import GitHub
from app.github.errors import NEEDS_COPILOT, Refused
from app.github.own_activity import SaveOwnChange, record_own_changes, signature_for
from app.github.replies import COPILOT, Comment, Issue, Login, PullRequest, Reply, is_copilot, nested

_CUT = "\n\n… (cut to fit GitHub's limit)"


class _TimelineEntry(Reply):
    event: str = ""
    assignee: Login = ""
    source: Issue | None = nested("source", "issue", default=None)


def get_issue(github: GitHub, repository: str, number: int) -> Issue:
    return github.get(Issue, f"/repos/{repository}/issues/{number}")


def comment(github: GitHub, repository: str, number: int, text: str, *, key: str, own: str = "") -> Comment:
    """Posts a comment, once for the same text and key. `key` names the occasion, such as a run's id.

    `text` can neither mention anyone nor close an issue. `own` follows it and can, so no run may write that.
    """
    path = f"/repos/{repository}/issues/{number}/comments"
    signature = signature_for(text + own, key)

    def posted() -> Comment | None:
        return next((each for each in github.each(Comment, path) if signature in each.body), None)

    return posted() or github.write(
        Comment, "POST", path, {"body": _body(github, text, own, signature)}, find_result=posted
    )


def add_labels(
    github: GitHub, repository: str, number: int, labels: Iterable[str], *, remember: SaveOwnChange
) -> list[str]:
    """Adds the labels, and returns those that weren't there before."""
    wanted = {label.casefold(): label for label in labels}

    def missing() -> list[str]:
        present = {name.casefold() for name in get_issue(github, repository, number).labels}
        return [label for folded, label in wanted.items() if folded not in present]

    if new := missing():
        record_own_changes(github, repository, number, "labeled", new, remember)
        path = f"/repos/{repository}/issues/{number}/labels"
        github.write(list[Any], "POST", path, {"labels": new}, find_result=lambda: None if missing() else [])
    return new


def open_draft_pull_request(
    github: GitHub,
    repository: str,
    *,
    branch: str,
    base: str,
    title: str,
    body: str,
    key: str = "",
    own: str = "",
) -> PullRequest:
    """Opens a draft pull request from a pushed branch, unless that has an open one.

    One that was opened with the same body and `key` counts even if it has been closed since.
    `own` is as for a comment.
    """
    signature = signature_for(body, branch + key)

    def opened() -> PullRequest | None:
        pulls = _pull_requests_from(github, repository, branch, state="all")
        return next((pull for pull in pulls if pull.state == "open" or signature in pull.body), None)

    fields = {
        "head": branch,
        "base": base,
        "title": for_github(title, is_markdown=False)[:256],
        "body": _body(github, body, own, signature),
        "draft": True,
    }
    path = f"/repos/{repository}/pulls"
    return opened() or github.write(PullRequest, "POST", path, fields, find_result=opened)


def close_pull_request(
    github: GitHub, repository: str, number: int, text: str, *, remember: SaveOwnChange
) -> str:
    """Closes a pull request with a comment, unless it has ended already. Returns its address."""

    def ended() -> PullRequest | None:
        pull = get_pull_request(github, repository, number)
        return None if pull.state == "open" else pull

    if not (pull := ended()):
        comment(github, repository, number, text, key="close")
        record_own_changes(github, repository, number, "closed", [""], remember)
        path = f"/repos/{repository}/pulls/{number}"
        pull = github.write(PullRequest, "PATCH", path, {"state": "closed"}, find_result=ended)
    return pull.html_url


def get_pull_request(github: GitHub, repository: str, number: int) -> PullRequest:
    return github.get(PullRequest, f"/repos/{repository}/pulls/{number}")


def pull_request_from(github: GitHub, repository: str, branch: str, *, state: str) -> PullRequest | None:
    return next(_pull_requests_from(github, repository, branch, state=state), None)


def assign_to_copilot(
    github: GitHub,
    repository: str,
    number: int,
    *,
    instructions: str,
    remember: SaveOwnChange,
    base_branch: str | None = None,
    model: str | None = None,
) -> bool:
    """Assigns the issue to Copilot.

    Returns False if Copilot has it already; then nothing starts and no instructions are sent.
    """

    def assigned() -> Issue | None:
        issue = get_issue(github, repository, number)
        return issue if any(map(is_copilot, issue.assignees)) else None

    if assigned():
        return False
    record_own_changes(github, repository, number, "assigned", [COPILOT], remember)
    options = {"custom_instructions": instructions, "base_branch": base_branch, "model": model}
    fields = {"assignees": [COPILOT], "agent_assignment": {k: v for k, v in options.items() if v}}
    path = f"/repos/{repository}/issues/{number}/assignees"
    # GitHub answers 201 even when it ignores an assignee.
    if not any(map(is_copilot, github.write(Issue, "POST", path, fields, find_result=assigned).assignees)):
        raise Refused(f"GitHub didn't assign {repository}#{number} to Copilot. {NEEDS_COPILOT}")
    return True


def copilot_pull_request(github: GitHub, repository: str, number: int) -> PullRequest | None:
    """Returns the pull request that Copilot opened since it was last assigned the issue, if any."""
    home = get_issue(github, repository, number).repository_url
    found = None
    for entry in github.each(_TimelineEntry, f"/repos/{repository}/issues/{number}/timeline"):
        source = entry.source
        if entry.event == "assigned" and is_copilot(entry.assignee):
            found = None
        elif source and source.is_pull_request and source.repository_url == home:
            found = found or (source.number if is_copilot(source.user) else None)
    return get_pull_request(github, repository, found) if found else None


def _body(github: GitHub, text: str, own: str, signature: str) -> str:
    """Returns what is sent as a comment or a description: the text made harmless and cut to fit."""
    text, ending = for_github(Mask(github.secrets).apply(text)), "\n\n".join(filter(None, [own, signature]))
    if len(text) > (room := TEXT_CHARACTERS - len(_CUT) - len(ending) - 2):
        # The cut may leave a piece of code open, which then is none.
        text = for_github(text, is_markdown=False)[: max(room, 0)] + _CUT
    return f"{text}\n\n{ending}" if text else ending


def _pull_requests_from(github: GitHub, repository: str, branch: str, *, state: str) -> Iterator[PullRequest]:
    params = {"head": f"{repository.partition('/')[0]}:{branch}", "state": state}
    return github.each(PullRequest, f"/repos/{repository}/pulls", params)
