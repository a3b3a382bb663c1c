"""What Dawnrun writes to GitHub for a run. Each holds all that is needed to send it later."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

# The executor of a run whose hand-over to the cloud agent has not been delivered. It has no thread or seat.
IN_OUTBOX = "outbox"


@dataclass(frozen=True)
class Comment:
    number: int
    text: str
    # Names the occasion. The same text is posted once for it.
    key: str
    kind: Literal["comment"] = "comment"


@dataclass(frozen=True)
class Labels:
    number: int
    names: tuple[str, ...]
    kind: Literal["labels"] = "labels"


@dataclass(frozen=True)
class PullRequest:
    body: str
    kind: Literal["pull_request"] = "pull_request"


@dataclass(frozen=True)
class Push:
    """Adds what a kept branch has gained to the pull request that it already has."""

    pull_request_url: str
    kind: Literal["push"] = "push"

    @property
    def repository(self) -> str:
        """The pull request's repository, from its address, which ends in owner/name/pull/7."""
        return "/".join(urlsplit(self.pull_request_url).path.split("/")[-4:-2])


@dataclass(frozen=True)
class HandOver:
    prompt: str
    # The issue to assign to Copilot. Without one, a task is started.
    number: int | None
    kind: Literal["hand_over"] = "hand_over"


Write = Comment | Labels | PullRequest | Push | HandOver


def describe(write: Write, repository: str) -> str:
    match write:
        case Comment():
            return f"Comment on {repository}#{write.number}"
        case Labels():
            return f"Label {repository}#{write.number} {', '.join(write.names)}"
        case PullRequest():
            return "Open a draft pull request"
        case Push():
            return "Add the new commit to the pull request"
        case HandOver():
            return f"Hand the work to Copilot in {repository}"
