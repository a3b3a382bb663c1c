"""Dawnrun's own share of a Nightly fix on 50,000 files, beside the git commands that any tool would need."""

import time
from statistics import median

from tests.benchmarks.measuring import ratio, server
from tests.support.repositories import git, make_repository

FILES = 50_000
ROUNDS = 3


def measure(folder):
    repository = make_repository(folder / "repository")
    for number in range(FILES):
        file = repository / f"package{number // 2500}/module{number // 50}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 20)
    git(repository, "add", "--all")
    git(repository, "-c", "gc.auto=0", "commit", "--message", "Add the files")
    git(repository, "gc", "--quiet")
    # The commands take next to no time, so all of the run counts as Dawnrun's.
    # Each fix differs, since a discarded patch is not offered again.
    commands = {
        "prompt": "echo fixed in $DAWNRUN_RUN_ID >> README.md",
        "setup_command": "true",
        "check_command": "grep fixed README.md",
    }
    with server(folder / "data") as api:
        automation = api.create(template="nightly-fix", workspace=str(repository), **commands)
        rounds = [
            (*_run(api, automation, folder / "data/worktrees"), _bare_git(repository, folder / "bare"))
            for _ in range(ROUNDS)
        ]
    answered, deleted, bare = map(median, zip(*rounds, strict=True))
    yield ratio(f"A checked fix and its Discard, {FILES:,} files", answered, "git alone", bare, within=2)
    yield ratio("The same, until its files are deleted too", deleted, "git alone", bare, within=2)


def _run(api, automation, worktrees):
    """Returns the seconds until Discard has answered, and until the deletion behind it has ended."""
    began = time.perf_counter()
    run = api.start(automation)
    # Asking more often would take a share of the two cores.
    while not (run := api.read(f"/runs/{run['id']}"))["finished_at"]:
        time.sleep(0.1)
    assert run["checked"], run["message"]
    api.post(f"/runs/{run['id']}/discard").raise_for_status()
    answered = time.perf_counter() - began
    # Git's turn must not share the disk with it.
    while any(worktrees.iterdir()):
        time.sleep(0.02)
    return answered, time.perf_counter() - began


def _bare_git(repository, worktree):
    began = time.perf_counter()
    git(repository, "worktree", "add", "--detach", worktree)
    git(worktree, "status")
    git(repository, "worktree", "remove", worktree)
    return time.perf_counter() - began
