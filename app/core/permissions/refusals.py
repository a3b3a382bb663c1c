"""The record of an action that a run was refused."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.core.permissions.actions import Permission
from app.core.permissions.grants import Grant
from app.core.text.formatting import shorten

MOST_KEPT = 50
ALLOW_IT = "Allow it for later runs, or change the prompt."
IS_ALLOWED = "Later runs may do it, so run it again."


@dataclass(frozen=True)
class Refusal:
    """Something that a run was not allowed to do, and what would allow it in later runs."""

    subject: str
    why: str
    # None where no allow-list can help: the policy said no, or the command can't be judged.
    grant: Grant | None
    # The level to raise the automation to, since a read-only run's sandbox stops an edit whatever the lists
    # say.
    needs_level: Permission | None = None

    def explained(self, fix: str = ALLOW_IT) -> str:
        fix = fix if self.grant else "Change the prompt or the permissions."
        return f"`{shorten(self.subject, 300)}` was refused. {self.why} {fix}"


def once_allowed(message: str, allowed: Iterable[Refusal]) -> str:
    """The message, which no longer asks the user to allow what has been allowed."""
    for refusal in allowed:
        message = message.replace(refusal.explained(), refusal.explained(IS_ALLOWED))
    return message


def merged(*lists: Iterable[Refusal] | None) -> tuple[Refusal, ...]:
    """One for each subject, in the order in which they first came."""
    return tuple({each.subject: each for refusals in lists for each in refusals or ()}.values())[:MOST_KEPT]
