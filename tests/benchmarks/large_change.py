"""A change of 3,000 files: how fast it opens, and what it costs the server while it stays open."""

import time
from statistics import median

import psutil

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import Row, ms, server, side_by_side
from tests.support.browser import chromium, dashboard
from tests.support.repositories import git, make_repository

FILES = 3_000
OTHER_RUNS, ROUNDS = 20, 3
SECONDS_APART = 0.25


def measure(folder):
    home, repository = fill(folder / "data", automations=50, runs=1_000), _repository(folder / "repository")
    edit = "for file in */*.py; do echo 'changed = True' >> $file; done"
    with server(home) as api, chromium(whole=True) as browser, dashboard(browser, api) as tab:
        automation = api.create(edit, workspace=str(repository), isolation="worktree", permission="edit")
        run, other = api.run_now(automation), api.create()
        assert len(api.read(f"/runs/{run['id']}/change")["files"]) == FILES
        path = f"/runs/{run['id']}/changes"
        # Other tabs would refresh as the page is timed.
        tab.goto("about:blank")
        idle, opening = side_by_side((api, "/"), (api, path))
        shown = median(_seconds_to_first_diff(tab, path) for _ in range(ROUNDS))
        # With the change closed, the tab shows the same run's session.
        rounds = [
            [_cpu_seconds(api, tab, each, other) for each in (f"/runs/{run['id']}", path)]
            for _ in range(ROUNDS)
        ]
    work = f"A change of {FILES:,} files"
    measured = f"{ms(opening)} ({opening / idle:.1f}×); first diff on screen in {ms(shown)}"
    yield Row(f"{work}: its page", "within 5×", measured, f"idle dashboard: {ms(idle)}", opening <= 5 * idle)
    closed, opened = map(median, zip(*rounds, strict=True))
    yield Row(
        f"{work}, open during {OTHER_RUNS} other runs: server CPU",
        "within 1.2×",
        f"{ms(opened)} ({opened / closed:.1f}×)",
        f"closed: {ms(closed)}",
        opened <= 1.2 * closed,
    )


def _repository(path):
    repository = make_repository(path)
    for number in range(FILES):
        file = repository / f"package{number // 50}/module{number}.py"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"value = {number}\n" * 20)
    git(repository, "add", "--all")
    git(repository, "commit", "--message", "Add the files")
    return repository


def _seconds_to_first_diff(tab, path):
    began = time.perf_counter()
    tab.goto(path)
    tab.wait_for_selector("table.diff")
    return time.perf_counter() - began


def _cpu_seconds(api, tab, path, automation):
    """The server's own, without that of the runs' processes."""
    tab.goto(path)
    tab.wait_for_timeout(2000)
    process = psutil.Process(api.process.pid)
    before = sum(process.cpu_times()[:2])
    for _ in range(OTHER_RUNS):
        run = api.start(automation)
        # Asking more often would count towards the server's time.
        tab.wait_for_timeout(SECONDS_APART * 1000)
        api.finish(run)
    return sum(process.cpu_times()[:2]) - before
