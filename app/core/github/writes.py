"""What Dawnrun writes to GitHub or pushes for a run. Each holds all that is needed to send it later."""

from dataclasses import dataclass
from typing import Literal

# The executor of a run whose hand-over to the cloud agent has not been delivered. It has no thread or seat.
IN_OUTBOX = "outbox"


@dataclass(frozen=True)
class Comment:
    number: int
    text: str
    # Names the occasion. The same text is posted once for it.
    key: str
    # The other kind goes on to close the pull request.
    kind: Literal["comment", "close"] = "comment"


@dataclass(frozen=True)
class Labels:
    number: int
    names: tuple[str, ...]
    kind: Literal["labels"] = "labels"


@dataclass(frozen=True)
class Push:
    """Pushes a change's branch, to open a pull request with this body or to add to the one that it has."""

    kind: Literal["pull_request", "push"]
    body: str = ""
    # Whether upkeep has done no more than move the change to a newer base.
    only_moves: bool = False

    @property
    def opens(self) -> bool:
        return self.kind == "pull_request"


@dataclass(frozen=True)
class HandOver:
    prompt: str
    # The issue to assign to Copilot. Without one, a task is started.
    number: int | None
    kind: Literal["hand_over"] = "hand_over"


Write = Comment | Labels | Push | HandOver


def describe(write: Write, repository: str) -> str:
    match write:
        case Comment():
            return f"{'Close' if write.kind == 'close' else 'Comment on'} {repository}#{write.number}"
        case Labels():
            return f"Label {repository}#{write.number} {', '.join(write.names)}"
        case Push() if repository.startswith("/"):
            return "Push the branch"
        case Push():
            return "Open a draft pull request" if write.opens else "Add the new commit to the pull request"
        case HandOver():
            return f"Hand the work to Copilot in {repository}"
