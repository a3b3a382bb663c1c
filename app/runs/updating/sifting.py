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
            fails: Callable[[list[str]], Failure] = partial(self.probe, failure)
            if not fails([*kept, *left]):
                # It was chance, or it shows only in the whole check.
                fails = self.attempt
                if not fails([*kept, *left]):
                    break
            # An error often names its culprit, so the first split is between those named and the rest.
            named = _named_in(failure, left)
            left.sort(key=lambda each: each not in named)
            passing, failing = 0, len(left)
            while failing - passing > 1:
                half = len(named) if passing < len(named) < failing else (passing + failing) // 2
                if found := fails([*kept, *left[:half]]):
                    failing, failure = half, found
                else:
                    passing = half
            culprits[left.pop(passing)] = failure
        # One whose errors did not show when all moved together may only have lacked a partner.
        doubtful = [each for each, failure in culprits.items() if not _symptoms(failure) <= together]
        if not 0 < len(doubtful) < len(candidates):
            return culprits
        certain = {each: failure for each, failure in culprits.items() if each not in doubtful}
        return certain | self.sift(doubtful, [*kept, *left])


def _named_in(failure: Failure, candidates: Sequence[str]) -> set[str]:
    said = " ".join([*failure, *failure.values()])
    return {each for each in candidates if re.search(rf"(?<![\w-]){re.escape(each)}(?![\w-])", said)}


def _symptoms(failure: Failure) -> set[str]:
    return {*failure, *words_of(" ".join(failure.values()))}
