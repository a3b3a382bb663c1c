"""What the evidence adds to a fix's setup and checks, and how its cost grows with the number of tests."""

import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.measuring import Row, ms, page_seconds, server
from tests.support.environment import clean_environment
from tests.support.repositories import clone, commit, make_repository
from tests.support.small_projects import FIX, PYTHON

WHEELS = Path(__file__).parents[2] / ".venv/package-managers/wheels"
SETUP = f"uv venv --quiet && uv pip install --quiet --no-index --find-links {WHEELS} pytest"
CHECK = "python -m pytest"
SLEEPERS, SECONDS_EACH = 40, 0.5
FEW, MANY = 5_000, 50_000
ROUNDS = 3
FIXES = {
    "edits no test": (FIX, 1.2),
    "adds a test": (f"{FIX}; {PYTHON.add_test('more', 'add(2, 2) == 4')}", 1.4),
}


def measure(folder):
    environment = clean_environment(folder / "machine")
    Path(environment["PATH"], "uv").symlink_to(shutil.which("uv"))
    with server(folder / "data") as api:
        yield from _fixes(api, folder, environment)
        yield _many_tests(api, folder)


def _fixes(api, folder, environment):
    repository = make_repository(folder / "calc")
    sleepers = (f"def test_{number}(): time.sleep({SECONDS_EACH})\n" for number in range(SLEEPERS))
    tests = "import time\nfrom calc import add\ndef test_add(): assert add(1, 2) == 3\n" + "".join(sleepers)
    commit(repository, "calc.py", PYTHON.files["calc.py"])
    commit(repository, PYTHON.tests, tests)
    commands = {"setup_command": SETUP, "check_command": CHECK, "allowed_paths": [f"{WHEELS}/**"]}
    rounds = [
        [
            _plain(clone(repository, folder / f"plain{number}"), environment),
            *(_fix(api, repository, edit, **commands)[0] for edit, _ in FIXES.values()),
        ]
        for number in range(ROUNDS)
    ]
    plain, *ours = map(median, zip(*rounds, strict=True))
    for (name, (_, goal)), seconds in zip(FIXES.items(), ours, strict=True):
        yield Row(
            f"A fix that {name}, with a suite of 20 s",
            f"within {goal}×",
            f"{ms(seconds)} ({seconds / plain:.2f}×)",
            f"one setup and two checks: {ms(plain)}",
            seconds <= goal * plain,
        )


def _plain(checkout, environment):
    script = f"{SETUP}; PATH=.venv/bin:$PATH; {CHECK}; {FIX}; rm -rf __pycache__; {CHECK}"
    began = time.perf_counter()
    subprocess.run(["sh", "-c", script], cwd=checkout, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def _fix(api, repository, edit, **fields):
    """Returns the seconds that a Nightly fix takes, and its run."""
    # No agent is started for a fix that is open already.
    for earlier in api.read("/runs", limit=1)["items"]:
        api.post(f"/runs/{earlier['id']}/discard").raise_for_status()
    automation = api.create(edit, template="nightly-fix", workspace=str(repository), **fields)
    began, run = time.perf_counter(), api.start(automation)
    # Asking more often would take a share of the two cores.
    while not (run := api.read(f"/runs/{run['id']}"))["finished_at"]:
        time.sleep(0.1)
    assert run["checked"], (run["message"], run["warnings"])
    return time.perf_counter() - began, run


def _many_tests(api, folder):
    repositories = {count: _reporting(folder / f"reports{count}", count) for count in (FEW, MANY)}
    rounds = [[_read_and_show(api, *each) for each in repositories.items()] for _ in range(ROUNDS)]
    few, many = map(median, zip(*rounds, strict=True))
    work, measured = f"Reading and showing {MANY:,} tests", f"{ms(many)} ({many / few:.1f}×)"
    return Row(work, "within 12×", measured, f"{FEW:,} tests: {ms(few)}", many <= 12 * few)


def _reporting(path, count):
    """A repository whose check only copies a report. The fix mends a tenth, and a tenth still fail."""
    repository = make_repository(path)
    for name, failing in {"broken": (0, 1), "fixed": (0,)}.items():
        cases = (
            f'<testcase classname="Sums{number // 50}" name="adds {number}">'
            + f"<failure>It is not {number}.</failure>" * (number % 10 in failing)
            + "</testcase>\n"
            for number in range(count)
        )
        commit(repository, f"{name}.xml", f"<testsuite>{''.join(cases)}</testsuite>")
    commit(repository, "state", "broken")
    return repository


def _read_and_show(api, count, repository):
    check = '! cp "$(cat state).xml" "$DAWNRUN_REPORTS"'
    seconds, run = _fix(api, repository, "echo fixed > state", check_command=check)
    assert run["evidence"] == f"Mends {count // 10:,}, breaks 0. {count // 10:,} failed before."
    pages = (f"/runs/{run['id']}/changes", f"/api/v1/runs/{run['id']}/evidence")
    return seconds + sum(page_seconds(api, path) for path in pages)
