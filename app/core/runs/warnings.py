"""Reasons to doubt a completed run. Each message names the cause and what to do."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from enum import StrEnum

from app.core.text.formatting import storable

NAMED_FILES = 10


class WarningKind(StrEnum):
    CHECK_CHANGED = "check_changed"
    TESTS_WEAKENED = "tests_weakened"
    FILES_LEFT_OUT = "files_left_out"
    CHECK_ELSEWHERE = "check_elsewhere"
    UNCHECKED_FOLLOW_UP = "unchecked_follow_up"
    FLAKY_CHECK = "flaky_check"
    REFUSED = "refused"
    COULD_NOT_LOOK = "could_not_look"
    STALE_BASE = "stale_base"
    FINDINGS_LEFT_OUT = "findings_left_out"
    NOT_COMMITTED = "not_committed"
    UNSIGNED = "unsigned"
    NOTHING_FIXED = "nothing_fixed"


# They follow from the change, and are worked out again whenever it is stored.
ABOUT_THE_CHANGE = (WarningKind.CHECK_CHANGED, WarningKind.TESTS_WEAKENED, WarningKind.FILES_LEFT_OUT)
# The run did not see all that it was given, so the mark stays where it is.
DID_NOT_SEE = (WarningKind.REFUSED, WarningKind.COULD_NOT_LOOK)


@dataclass(frozen=True)
class RunWarning:
    kind: WarningKind
    message: str


def replacing(
    warnings: Iterable[RunWarning] | None, kinds: Container[WarningKind], new: Iterable[RunWarning] = ()
) -> tuple[RunWarning, ...] | None:
    """The warnings with those of some kinds replaced. None stands for no warnings, as in the database."""
    return (*(each for each in warnings or () if each.kind not in kinds), *new) or None


def listed(names: Iterable[str], *, joiner: str = ", ") -> str:
    """Joins the first few names, and says how many more there are."""
    names = list(names)
    more = f" and {len(names) - NAMED_FILES:,} more" if len(names) > NAMED_FILES else ""
    return storable(joiner.join(names[:NAMED_FILES])) + more


def after_warnings(warnings: Iterable[RunWarning] | None, text: str) -> str:
    """Returns the text as Markdown, with the warnings quoted above it."""
    return "\n\n".join(
        [*(f"> **Warning:** {' '.join(each.message.split())}" for each in warnings or ()), text]
    )
