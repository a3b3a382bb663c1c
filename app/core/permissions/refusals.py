"""The record of an action that a run was refused."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.core.permissions.actions import Permission
from app.core.permissions.grants import Grant

MOST_KEPT = 50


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


def merged(*lists: Iterable[Refusal] | None) -> tuple[Refusal, ...]:
    """One for each subject, in the order in which they first came."""
    return tuple({each.subject: each for refusals in lists for each in refusals or ()}.values())[:MOST_KEPT]
