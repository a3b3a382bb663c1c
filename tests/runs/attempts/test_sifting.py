"""The search for culprits, against made-up checks."""

import random

import pytest

from app.runs.updating.sifting import Sieve


def sifted(candidates, check):
    """Returns the culprits, what was last kept, and how many checks that took."""
    kept, calls = [[]], []

    def attempt(names):
        calls.append(chosen := [int(each) for each in names])
        failure = check(set(chosen))
        kept.extend([chosen] * (not failure))
        return failure

    def probe(names, chosen):
        calls.append(chosen)
        return {name: error for name, error in check({*map(int, chosen)}).items() if name in names}

    culprits = Sieve(attempt, probe).sift([str(each) for each in candidates])
    return {int(each): failure for each, failure in culprits.items()}, sorted(kept[-1]), len(calls)


@pytest.mark.parametrize("names_its_tests", [True, False])
def test_only_the_culprits_are_left_out_though_some_can_move_only_together(names_its_tests):
    words = dict(enumerate(["apple", "pear", "plum"]))
    for seed in range(200):
        chance = random.Random(seed)
        *bad, one, other = chance.sample(range(20), chance.randint(2, 5))

        def check(chosen, bad=bad, pair=frozenset((one, other))):
            errors = {f"test_{each}": words[at] for at, each in enumerate(bad) if each in chosen}
            errors = ({"test_pair": "mismatch"} if len(chosen & pair) == 1 else {}) | errors
            # A script stops at its first error.
            return errors if names_its_tests or not errors else {"check": next(iter(errors.values()))}

        culprits, kept, _ = sifted(range(20), check)

        assert (sorted(culprits), kept) == (sorted(bad), sorted(set(range(20)) - set(bad))), seed


def test_one_culprit_in_a_thousand_takes_twelve_checks():
    culprits, kept, checks = sifted(range(1000), lambda chosen: {"test": "no"} if 617 in chosen else {})

    assert (culprits, len(kept), checks) == ({617: {"test": "no"}}, 999, 12)


@pytest.mark.parametrize(("error", "most"), [("in lib/617/index.js", 3), ("in lib/5/index.js", 13)])
def test_a_package_that_the_error_names_is_tried_first_and_not_blamed_for_that(error, most):
    culprits, _, checks = sifted(range(1000), lambda chosen: {"test": error} if 617 in chosen else {})

    assert list(culprits) == [617] and checks <= most


@pytest.mark.parametrize("culprit", "abc")
def test_a_culprit_that_only_the_whole_check_shows_is_found(culprit):
    sieve = Sieve(lambda names: {"test": "no"} if culprit in names else {}, lambda *_: {})

    assert list(sieve.sift("abc")) == [culprit]


def test_a_failure_by_chance_blames_nobody():
    failures = [{"check": "timeout"}]

    assert sifted(range(5), lambda _: failures.pop() if failures else {})[:2] == ({}, [0, 1, 2, 3, 4])
