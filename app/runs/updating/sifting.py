"""Keeps as many updates as pass together, and finds the others by halving."""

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
            passing, failing = 0, len(left)
            while failing - passing > 1:
                half = (passing + failing) // 2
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


def _symptoms(failure: Failure) -> set[str]:
    return {*failure, *words_of(" ".join(failure.values()))}
