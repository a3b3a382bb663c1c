"""Tells what Dawnrun did on GitHub from what its user did by hand, since both use the same login."""

import hashlib
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from app.github.client import GitHub
from app.github.replies import COPILOT, IssueEvent, is_copilot

# The signature must be a whole line, so that a person's quotation of Dawnrun's comment doesn't count.
_SIGNATURE = re.compile(r"^<!-- dawnrun:[0-9a-f]{16} -->\r?$", re.MULTILINE)
_TIME_TO_TAKE_EFFECT = timedelta(minutes=2)
Kind = Literal["labeled", "assigned", "closed"]


def signature_for(text: str, key: str) -> str:
    """Returns a line that GitHub doesn't display, by which Dawnrun knows its own text again."""
    return f"<!-- dawnrun:{hashlib.sha256(ascii((key, text)).encode()).hexdigest()[:16]} -->"


def has_signature(text: str) -> bool:
    return bool(_SIGNATURE.search(text))


class OwnChange(BaseModel, frozen=True):
    """A label or an assignment that Dawnrun is about to make, recorded because it can't carry a signature.

    It stands for the first such change after `after_event`, if that came promptly. Keep it until
    every enabled automation on the repository has polled past `at`.
    """

    repository: str
    number: int
    change: Kind
    name: str
    after_event: int
    at: AwareDatetime

    def could_be(self, event: IssueEvent) -> bool:
        name = event.label or (COPILOT if is_copilot(event.assignee) else event.assignee)
        return (
            (event.event, name.casefold()) == (self.change, self.name.casefold())
            and event.id > self.after_event
            and event.created_at <= self.at + _TIME_TO_TAKE_EFFECT
        )


# It must commit before it returns, since a poll may see the change at once.
SaveOwnChange = Callable[[OwnChange], None]
# It must read the records when it is called, which is after the poll has read the events.
LoadOwnChanges = Callable[[], Iterable[OwnChange]]


def record_own_changes(
    github: GitHub, repository: str, number: int, change: Kind, names: Iterable[str], remember: SaveOwnChange
) -> None:
    last = max((event.id for event in _events_of(github, repository, number)), default=0)
    facts = {"repository": repository, "number": number, "after_event": last, "at": github.server_time}
    for name in names:
        remember(OwnChange(change=change, name=name, **facts))


def is_own_change(
    github: GitHub, repository: str, number: int, event: IssueEvent, load_own_changes: LoadOwnChanges
) -> bool:
    for own in load_own_changes():
        if (own.repository.lower(), own.number) == (repository.lower(), number) and own.could_be(event):
            alike = (other for other in _events_of(github, repository, number) if own.could_be(other))
            if not any(other.id < event.id for other in alike):
                return True
    return False


def _events_of(github: GitHub, repository: str, number: int) -> Iterable[IssueEvent]:
    return github.each(IssueEvent, f"/repos/{repository}/issues/{number}/events")
