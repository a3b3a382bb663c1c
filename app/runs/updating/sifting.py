"""Keeps as many updates as pass together, and finds the others by halving."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from app.core.evidence.evidence import words_of

# The error of each test or step that is broken.
Failure = Mapping[str, str]


@dataclass(frozen=True)
class Sieve:
    # Checks all, and keeps what passes.
    attempt: Callable[[list[str]], Failure]
    # Quicker: it runs only the tests and steps that are named, and keeps nothing.
    probe: Callable[[Collection[str], list[str]], Failure]

    def sift(self, candidates: Sequence[str], kept: Sequence[str] = ()) -> dict[str, Failure]:
        """Returns the candidates that break something, each with what it breaks."""
        left, culprits, together = list(candidates), dict[str, Failure](), set[str]()
        while left and (failure := self.attempt([*kept, *left])):
            together = together or _symptoms(failure)
            # An error often names its culprit, so the first split is between those named and the rest.
            named = _named_in(failure, left)
            left.sort(key=lambda each: each not in named)
            index, found = _first_to_fail(partial(self.probe, failure), kept, left, split=len(named))
            if not (found or self.probe(failure, [*kept, *left])):
                # It was chance, or it shows only in the whole check.
                if not self.attempt([*kept, *left]):
                    break
                index, found = _first_to_fail(self.attempt, kept, left, split=len(named))
            culprits[left.pop(index)] = found or failure
        # One whose errors did not show when all moved together may only have lacked a partner.
        doubtful = [each for each, failure in culprits.items() if not _symptoms(failure) <= together]
        if not 0 < len(doubtful) < len(candidates):
            return culprits
        certain = {each: failure for each, failure in culprits.items() if each not in doubtful}
        return certain | self.sift(doubtful, [*kept, *left])


def _first_to_fail(
    check: Callable[[list[str]], Failure], kept: Sequence[str], left: Sequence[str], *, split: int
) -> tuple[int, Failure]:
    """Returns where `left` starts to fail, and how. If all before its last pass, that one is not tried."""
    passing, failing = 0, len(left)
    failure: Failure = {}
    while failing - passing > 1:
        half = split if passing < split < failing else (passing + failing) // 2
        if found := check([*kept, *left[:half]]):
            failing, failure = half, found
        else:
            passing = half
    return passing, failure


def _named_in(failure: Failure, candidates: Sequence[str]) -> set[str]:
    said = " ".join([*failure, *failure.values()])
    return {each for each in candidates if re.search(rf"(?<![\w-]){re.escape(each)}(?![\w-])", said)}


def _symptoms(failure: Failure) -> set[str]:
    return {*failure, *words_of(" ".join(failure.values()))}
