"""Dawnrun's own share of a Nightly fix on 50,000 files, beside the git commands that any tool would need."""

import time
from statistics import median

from tests.benchmarks.measuring import Row, ms, server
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
        rounds = [(_run(api, automation), _bare_git(repository, folder / "bare")) for _ in range(ROUNDS)]
    ours, bare = map(median, zip(*rounds, strict=True))
    work = f"A checked fix and its Discard, {FILES:,} files"
    yield Row(
        work, "within 2×", f"{ms(ours)} ({ours / bare:.1f}×)", f"git alone: {ms(bare)}", ours <= 2 * bare
    )


def _run(api, automation):
    began = time.perf_counter()
    run = api.start(automation)
    # Asking more often would take a share of the two cores.
    while not (run := api.read(f"/runs/{run['id']}"))["finished_at"]:
        time.sleep(0.1)
    assert run["checked"], run["message"]
    api.post(f"/runs/{run['id']}/discard").raise_for_status()
    return time.perf_counter() - began


def _bare_git(repository, worktree):
    began = time.perf_counter()
    git(repository, "worktree", "add", "--detach", worktree)
    git(worktree, "status")
    git(repository, "worktree", "remove", worktree)
    return time.perf_counter() - began
