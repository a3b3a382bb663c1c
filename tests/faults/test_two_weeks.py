"""Two weeks of Nightly fix beside a colleague who moves, breaks, squashes and reverts main.

Each night has a new server on a clock that is passed in, and every server ends by SIGKILL.
"""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.faults.launcher import launching
from tests.support import parts_project
from tests.support.fake_agent import script
from tests.support.repositories import add_remote, clone, commit, git
from tests.support.waiting import eventually

FIRST_NIGHT = datetime(2027, 1, 4, 3, tzinfo=UTC)
OPEN = ("awaiting_review", "kept")


class Weeks:
    def __init__(self, launcher, repo, colleague, signals):
        self.launcher, self.repo, self.colleague, self.signals = launcher, repo, colleague, signals
        # The next one.
        self.night = FIRST_NIGHT
        self.ledger, self.steps = signals / "ledger", signals / "steps.json"
        self.ledger.touch()
        commit(
            colleague, "runner.awk", f'BEGIN {{ system("{self._may_hang("check")}") }}{parts_project.RUNNER}'
        )
        git(colleague, "push")
        with self.server() as api:
            api.create(
                "Fix what fails.",
                template="nightly-fix",
                agent="fake",
                workspace=str(repo),
                check_command="sh check.sh",
                trigger={"kind": "cron", "expression": "0 3 * * *", "zone": "UTC"},
                env={"FAKE_AGENT_STEPS": str(self.steps)},
                allowed_paths=[str(signals)],
                review_turn=False,
                enabled=True,
            )

    @contextmanager
    def server(self, at=None):
        """By default it is the afternoon before the next night."""
        with (
            self.launcher.server_at(at or self.night - timedelta(hours=12)),
            closing(self.launcher.connect()) as api,
        ):
            self.api = api
            yield api

    def kill_in(self, step, at=None):
        """Starts a server, and kills it once it has begun the agent or the check."""
        (self.signals / f"hang-{step}").touch()
        with self.server(at):
            self.wait_until_hung(step)

    def wait_until_hung(self, step):
        eventually((hung := self.signals / f"hung-{step}").exists)
        (self.signals / f"hang-{step}").unlink()
        hung.unlink()

    def pass_night(self, *, agent_mends=None, killed_in=None):
        """Returns the night's run, once upkeep is done too. With no part to mend, no agent may start."""
        work = f"echo $DAWNRUN_RUN_ID >> {self.ledger}; {self._may_hang('agent')}; "
        work += rf"printf 'mended\n\n\n\nend\n' > parts/{agent_mends}"
        self.steps.write_text(script({"run": work}, {"say": f"Mend the part {agent_mends}"}))
        turns = len(self.ledger.read_text().split())
        if killed_in:
            self.kill_in(killed_in, self.night)
        with self.server(self.night + timedelta(seconds=30)):
            run = eventually(self._nights_run)
            eventually(self.is_at_rest)
            self._check_the_morning(run)
        turns = len(self.ledger.read_text().split()) - turns
        assert turns == bool(agent_mends) + (killed_in == "agent"), f"On {self.night:%d %b}"
        self.night += timedelta(days=1)
        return run

    def colleague_sets(self, part, first_line):
        parts_project.set_part(self.colleague, part, first_line)
        git(self.colleague, "push")

    def colleague_works(self):
        commit(self.colleague, f"{self.night:%d}.txt")
        git(self.colleague, "push")

    def states(self, *runs):
        return [self.changes[run["id"]]["state"] for run in runs]

    def _may_hang(self, step):
        return f"if [ -e {self.signals}/hang-{step} ]; then touch {self.signals}/hung-{step}; sleep 600; fi"

    def _nights_run(self):
        runs = self.api.read("/runs")["items"]
        due = [run for run in runs if datetime.fromisoformat(run["due_at"]) == self.night]
        assert len(due) < 2
        return next((run for run in due if run["finished_at"]), None)

    def is_at_rest(self):
        """Reads the changes, and returns whether each open one is Checked on today's main."""
        runs, tip = self.api.read("/runs")["items"], git(self.colleague, "rev-parse", "HEAD")
        found = {run["id"]: self.api.read(f"/runs/{run['id']}/change") for run in runs if run["output"]}
        self.changes = {number: change for number, change in found.items() if change["state"]}
        is_open = {number for number, change in self.changes.items() if change["state"] in OPEN}
        return all(
            not run["follow_up"]
            and (run["id"] not in is_open or (run["checked"] and run["base_commit"] == tip))
            for run in runs
        )

    def _check_the_morning(self, run):
        """Main was tested, and no two open changes are for one part."""
        assert run["status"] in ("completed", "skipped"), run["message"]
        assert run["base_commit"] == git(self.colleague, "rev-parse", "HEAD")
        is_broken = any(part.read_text().startswith("broken") for part in self.colleague.glob("parts/*"))
        assert run["check_before"] == ("failed" if is_broken else "passed")
        offered = [change["files"] for change in self.changes.values() if change["state"] in OPEN]
        paths = [file["path"] for files in offered for file in files]
        assert len(offered) == len(paths) == len(set(paths))


@pytest.fixture
def weeks(clean_machine, tmp_path, repo, signals):
    parts_project.start(repo)
    colleague = clone(add_remote(repo, tmp_path / "origin.git"), tmp_path / "colleague")
    with launching(tmp_path / "data", log := tmp_path / "log") as launcher:
        yield Weeks(launcher, repo, colleague, signals)
    assert "Traceback" not in log.read_text()


@pytest.mark.timeout(600)
def test_main_is_tested_each_night_nothing_is_offered_twice_and_each_change_ends_truly(weeks, repo):
    colleague = weeks.colleague
    weeks.pass_night()

    weeks.colleague_sets("a", "broken")
    a = weeks.pass_night(agent_mends="a")

    # Main moves, and the kill comes while upkeep checks the fix there.
    weeks.colleague_works()
    weeks.kill_in("check")
    assert f"A fix is ready in run {a['id']}" in weeks.pass_night()["message"]

    weeks.colleague_sets("b", "broken")
    b = weeks.pass_night(agent_mends="b", killed_in="agent")

    # The first fix now conflicts, and gets one of its turns of upkeep.
    weeks.colleague_sets("a", "broken in another way")
    weeks.pass_night(agent_mends="a")
    assert weeks.states(a, b) == ["awaiting_review", "awaiting_review"]

    with weeks.server() as api:
        branch = api.post(f"/runs/{a['id']}/pull-request").raise_for_status().json()["branch"]
    weeks.pass_night(killed_in="check")
    assert weeks.states(a) == ["kept"]

    git(colleague, "fetch")
    git(colleague, "merge", "--squash", f"origin/{branch}")
    git(colleague, "commit", "--message", "Take the fix")
    git(colleague, "push")
    weeks.pass_night()
    assert weeks.states(a, b) == ["merged", "awaiting_review"]

    # The failure is back, and the agent makes the patch that was just taken out.
    git(colleague, "revert", "--no-edit", "HEAD")
    git(colleague, "push")
    assert f"same change as run {a['id']}" in weeks.pass_night(agent_mends="a")["output"]

    weeks.colleague_sets("b", "put right by hand")
    weeks.pass_night()

    weeks.colleague_sets("c", "broken")
    c = weeks.pass_night(agent_mends="c")

    with weeks.server() as api:
        api.post(f"/runs/{c['id']}/discard", json={"reason": "It hides the cause."}).raise_for_status()
    assert "It hides the cause." in weeks.pass_night(agent_mends="c")["output"]

    weeks.colleague_sets("d", "broken")
    d = weeks.pass_night(agent_mends="d")

    # A kill in Merge's check merges nothing, and the next Merge does.
    weeks.colleague_works()
    with weeks.server() as api:
        eventually(weeks.is_at_rest)
        weeks.colleague_works()
        (weeks.signals / "hang-check").touch()
        with pytest.raises(httpx.ReadTimeout):
            api.post(f"/runs/{d['id']}/merge", timeout=1)
        weeks.wait_until_hung("check")
    weeks.pass_night()
    assert weeks.states(d) == ["awaiting_review"]
    with weeks.server() as api:
        api.post(f"/runs/{d['id']}/merge").raise_for_status()

    # The merge is not pushed, so main still fails there for everyone else.
    weeks.colleague_sets("e", "broken")
    e = weeks.pass_night(agent_mends="e")

    assert weeks.night == FIRST_NIGHT + timedelta(weeks=2)
    assert {number: change["state"] for number, change in weeks.changes.items()} == {
        a["id"]: "closed",
        b["id"]: "obsolete",
        c["id"]: "discarded",
        d["id"]: "merged",
        e["id"]: "awaiting_review",
    }
    assert git(repo, "log", "--format=%s", "origin/main..main") == "Mend the part d"
    assert git(repo, "status", "--porcelain") == ""
    assert len(list(repo.parent.glob("data/worktrees/*"))) == 1
