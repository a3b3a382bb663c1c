"""Telling what Dawnrun did on GitHub from what its user did by hand, under the same login."""

import hashlib
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from app.core.github.event import GITHUB_TEXT_CHARACTERS
from app.github.client import GitHub
from app.github.replies import COPILOT, IssueEvent, is_copilot

# A whole line, so that a person's quotation of Dawnrun's comment doesn't count.
_MARKER = re.compile(r"^<!-- dawnrun:[0-9a-f]{16} -->\r?$", re.MULTILINE)
_CUT = "\n\n… (cut to fit GitHub's limit)"
_TIME_TO_TAKE_EFFECT = timedelta(minutes=2)


def marker_for(text: str, key: str) -> str:
    return f"<!-- dawnrun:{hashlib.sha256(ascii((key, text)).encode()).hexdigest()[:16]} -->"


def marked(text: str, key: str) -> str:
    """The text, cut to fit, then a line that GitHub doesn't display."""
    ending = f"\n\n{marker_for(text, key)}"
    if len(text) + len(ending) > GITHUB_TEXT_CHARACTERS:
        ending = _CUT + ending
    return text[: GITHUB_TEXT_CHARACTERS - len(ending)] + ending


def is_marked(text: str) -> bool:
    return bool(_MARKER.search(text))


class OwnChange(BaseModel, frozen=True):
    """A label or an assignment has nowhere to hide a marker, so Dawnrun notes it beforehand.

    It stands for the first such change after `after_event`, if that came promptly. Keep it until
    every enabled automation on the repository has polled past `at`.
    """

    repository: str
    number: int
    change: Literal["labeled", "assigned"]
    name: str
    after_event: int
    at: AwareDatetime

    def could_be(self, event: IssueEvent) -> bool:
        login = event.assignee.login
        name = event.label.name or (COPILOT if is_copilot(login) else login)
        return (
            (event.event, name.casefold()) == (self.change, self.name.casefold())
            and event.id > self.after_event
            and event.created_at <= self.at + _TIME_TO_TAKE_EFFECT
        )


# Must commit the note before it returns: a poll may see the change at once.
Remember = Callable[[OwnChange], None]
# Must read the notes when it is called, which is after the poll has read the events.
Recall = Callable[[], Iterable[OwnChange]]


def announce(
    github: GitHub,
    repository: str,
    number: int,
    change: Literal["labeled", "assigned"],
    names: Iterable[str],
    remember: Remember,
) -> None:
    last = max((event.id for event in _events_of(github, repository, number)), default=0)
    at = github.server_time
    for name in names:
        remember(
            OwnChange(repository=repository, number=number, change=change, name=name, after_event=last, at=at)
        )


def is_own_change(github: GitHub, repository: str, number: int, event: IssueEvent, recall: Recall) -> bool:
    for own in recall():
        if (own.repository.lower(), own.number) == (repository.lower(), number) and own.could_be(event):
            alike = (other for other in _events_of(github, repository, number) if own.could_be(other))
            if not any(other.id < event.id for other in alike):
                return True
    return False


def _events_of(github: GitHub, repository: str, number: int) -> Iterable[IssueEvent]:
    return github.each(IssueEvent, f"/repos/{repository}/issues/{number}/events")
