"""Runs tests in a second pytest that has only loopback. This module is also that pytest's plugin."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import pytest

from tests.support.needs import need

PROJECT = Path(__file__).parents[2]
# Set in the second pytest, to the descriptor on which it is asked for tests.
INSIDE = "OFFLINE_TEST"
# As it is before any fixture has cleaned it.
ENVIRONMENT = {
    name: os.environ[name]
    for name in ("PATH", "HOME", "CI", "PLAYWRIGHT_BROWSERS_PATH")
    if name in os.environ
}
# Root only for as long as it takes to raise loopback: Claude treats root differently.
NAMESPACE = [
    *("unshare", "--map-root-user", "--net", "sh", "-c"),
    'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec unshare --map-user=1000 --map-group=1000 "$@"',
    "sh",
]

_files = set()
_reports = []


@functools.cache
def can_go_offline():
    if not shutil.which("unshare", path=ENVIRONMENT.get("PATH")):
        return False
    return subprocess.run([*NAMESPACE, "true"], env=ENVIRONMENT, capture_output=True).returncode == 0


def offline(test):
    """Runs the test in the second pytest, and reports what became of it.

    Its fixtures are set up in both processes, so start servers in its body.
    """
    _files.add(test.__code__.co_filename)

    @functools.wraps(test)
    def run(*args, **kwargs):
        if os.environ.get(INSIDE):
            return test(*args, **kwargs)
        need(can_go_offline(), "a loopback-only network namespace (Linux, with unshare and ip)")
        return _run_there(os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)"))

    return run


def _run_there(test_id):
    process, channel = _second_pytest()
    try:
        channel.send(test_id)
        mishaps = channel.recv()
    except BaseException:
        # It has died, or its late answer would be taken for the next test's.
        process.kill()
        _second_pytest.cache_clear()
        raise
    if "failed" in mishaps:
        pytest.fail(mishaps["failed"], pytrace=False)
    if "skipped" in mishaps:
        pytest.skip(mishaps["skipped"])


@functools.cache
def _second_pytest():
    """Starts it once, since its imports take longer than most of its tests."""
    ours, theirs = Pipe()
    folder = tempfile.mkdtemp(prefix="offline-")
    options = ["--tb=short", "-m", "", "-p", "no:cacheprovider", "-p", "pytest_timeout", "-p", __name__]
    with theirs:
        process = subprocess.Popen(
            [*NAMESPACE, sys.executable, "-m", "pytest", *options, f"--basetemp={folder}", *sorted(_files)],
            cwd=PROJECT,
            env=ENVIRONMENT | {INSIDE: str(theirs.fileno()), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            pass_fds=[theirs.fileno()],
        )

    @atexit.register
    def end():
        ours.close()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)

    return process, ours


def pytest_runtestloop(session):
    """Runs each test that the first pytest asks for, until that one ends."""
    items, channel = {item.nodeid: item for item in session.items}, Connection(int(os.environ[INSIDE]))
    while True:
        try:
            item = items[channel.recv()]
        except EOFError:
            return True
        _reports.clear()
        # With the session as the next item, only its own fixtures outlast the test.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=session)
        mishaps = (each for each in reversed(_reports) if not each.passed)
        channel.send(
            {each.outcome: f"{each.longreprtext}\n{each.capstderr}{each.caplog}" for each in mishaps}
        )


def pytest_runtest_logreport(report):
    _reports.append(report)
