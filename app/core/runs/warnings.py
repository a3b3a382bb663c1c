"""Reasons to doubt a completed run. Each message names the cause and what to do."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from typing import Self

from app.core.text.formatting import storable

NAMED_FILES = 10


class Effect(Flag):
    """What a kind of warning means for the rest of the run's outcome."""

    NONE = 0
    # The run did not see all that it was given.
    KEEPS_THE_MARK = auto()
    RESOLVES_NOTHING = auto()
    NOT_CHECKED = auto()
    # It is worked out again by each check.
    OF_THE_CHECK = auto()


class WarningKind(StrEnum):
    effects: Effect

    def __new__(cls, value: str, effects: Effect = Effect.NONE) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.effects = value, effects
        return kind

    TESTS_CHANGED = "tests_changed", Effect.OF_THE_CHECK | Effect.NOT_CHECKED
    TESTS_WEAKENED = "tests_weakened", Effect.OF_THE_CHECK | Effect.NOT_CHECKED
    CHECK_CHANGED = "check_changed", Effect.OF_THE_CHECK
    CHECK_INCOMPLETE = "check_incomplete", Effect.OF_THE_CHECK | Effect.NOT_CHECKED
    CHECK_ELSEWHERE = "check_elsewhere", Effect.OF_THE_CHECK | Effect.NOT_CHECKED
    CHECK_TAMPERED = "check_tampered", Effect.OF_THE_CHECK | Effect.NOT_CHECKED
    NO_GAIN = "no_gain"
    CONFLICTS = "conflicts", Effect.NOT_CHECKED
    REVIEW_OBJECTS = "review_objects"
    NOT_REVIEWED = "not_reviewed"
    FILES_LEFT_OUT = "files_left_out"
    UNCHECKED_FOLLOW_UP = "unchecked_follow_up"
    FLAKY_CHECK = "flaky_check"
    REFUSED = "refused", Effect.KEEPS_THE_MARK | Effect.RESOLVES_NOTHING
    COULD_NOT_LOOK = "could_not_look", Effect.KEEPS_THE_MARK | Effect.RESOLVES_NOTHING
    STALE_BASE = "stale_base", Effect.RESOLVES_NOTHING
    FINDINGS_LEFT_OUT = "findings_left_out"
    NOT_COMMITTED = "not_committed"
    UNSIGNED = "unsigned"
    NOTHING_FIXED = "nothing_fixed", Effect.NOT_CHECKED

    @classmethod
    def having(cls, effect: Effect) -> list[Self]:
        return [kind for kind in cls if effect in kind.effects]


@dataclass(frozen=True)
class RunWarning:
    kind: WarningKind
    message: str


def any_has(warnings: Iterable[RunWarning] | None, effect: Effect) -> bool:
    return any(effect in each.kind.effects for each in warnings or ())


def replacing(
    warnings: Iterable[RunWarning] | None, kinds: Container[WarningKind], new: Iterable[RunWarning] = ()
) -> tuple[RunWarning, ...] | None:
    """Replaces the warnings of some kinds. None stands for no warnings, as in the database."""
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
