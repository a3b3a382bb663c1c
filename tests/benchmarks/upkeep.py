"""A round of upkeep in which no base has moved, beside `git fetch` in the same repositories."""

import os
import time
from statistics import median
from unittest.mock import patch

from app.context import open_context
from app.runs.upkeep import Upkeep
from app.store.tables import Turn
from app.system.clock import Clock
from app.system.settings import Settings
from tests.benchmarks.measuring import Row, ms
from tests.support.environment import clean_environment
from tests.support.harness import Harness
from tests.support.repositories import add_remote, git, make_repository

# Each repository has the default `max_open_changes`.
REPOSITORIES, CHANGES_EACH = 10, 5
ROUNDS = 15


def measure(folder):
    repositories = [make_repository(folder / f"project{number}") for number in range(REPOSITORIES)]
    with (
        patch.dict(os.environ, clean_environment(folder / "machine"), clear=True),
        open_context(Settings(home=folder / "data"), Clock()) as ctx,
    ):
        dawnrun = Harness(ctx)
        for repository in repositories:
            add_remote(repository, repository.with_suffix(".git"))
            _open_changes(dawnrun, repository)
        dawnrun.do_upkeep()
        rounds = [(_seconds(Upkeep(ctx).tend), _seconds(_fetch, repositories)) for _ in range(ROUNDS)]
        assert len(dawnrun.all(Turn)) == REPOSITORIES * CHANGES_EACH
        assert all(dawnrun.change(run).compared_with for run in dawnrun.runs())
    ours, fetching = map(median, zip(*rounds, strict=True))
    yield Row(
        f"Upkeep of {REPOSITORIES * CHANGES_EACH} open changes whose bases have not moved",
        "within 2×",
        f"{ms(ours)} ({ours / fetching:.1f}×)",
        f"`git fetch` in their {REPOSITORIES} repositories, from this disk: {ms(fetching)}",
        ours <= 2 * fetching,
    )


def _open_changes(dawnrun, repository):
    fields = {"workspace": str(repository), "isolation": "worktree", "permission": "auto"}
    automation = dawnrun.create("echo new > $DAWNRUN_RUN_ID.txt", check_command="true", **fields)
    for _ in range(CHANGES_EACH):
        assert dawnrun.run_now(automation).checked


def _fetch(repositories):
    for repository in repositories:
        git(repository, "fetch")


def _seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
