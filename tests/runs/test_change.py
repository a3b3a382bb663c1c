"""What belongs to a run's change, and that the check tests exactly that."""

import os
import shutil
import sys

import pytest

from app.workspaces.tracking import scanning, tracker
from tests.support.repositories import commit
from tests.support.waiting import eventually

LINES = "".join(f"{number}\n" for number in range(9))


@pytest.mark.parametrize("isolation", ["worktree", "folder"])
def test_what_setup_and_the_check_do_to_tracked_files_is_not_the_change(
    dawnrun, in_worktree, repo, isolation
):
    commit(repo, "lock", LINES)
    commit(repo, "report")
    automation = in_worktree(
        "echo mine >> lock",
        setup_command="sed -i s/^0/setup/ lock; echo made > made",
        check_command="echo checked > report",
        isolation=isolation,
    )

    run = dawnrun.run_now(automation)

    assert (run.checked, dawnrun.changed_files(run), dawnrun.warnings(run)) == (True, ["lock"], {})
    assert b"+mine" in dawnrun.change(run).patch and b"+setup" not in dawnrun.change(run).patch


def test_the_worktrees_own_programs_lead_the_path(dawnrun, in_worktree, repo):
    make = 'mkdir -p {0}; printf "#!/bin/sh\\necho {2}" > {0}/{1}; chmod +x {0}/{1}'
    setup = (
        f"{make.format('.venv/bin', 'python3', 'venv')}; {make.format('node_modules/.bin', 'jest', 'jest')}"
    )
    automation = in_worktree(
        'python3; jest; echo "$DAWNRUN_CHECKOUT"', setup_command=setup, check_command="python3"
    )

    run = dawnrun.run_now(automation)

    assert (run.output, run.check_output, dawnrun.change(run)) == (f"venv\njest\n{repo}\n", "venv\n", None)


@pytest.mark.parametrize("permission", ["edit", "full"])
def test_a_check_that_leads_to_the_checkout_does_not_pass_broken_code(dawnrun, in_worktree, repo, permission):
    commit(repo, "src/calc.py", "answer = 42\n")
    check = f"cd / && PYTHONPATH={repo}/src {sys.executable} -B -c 'import calc'"

    run = dawnrun.run_now(in_worktree("echo '(' >> src/calc.py", check_command=check, permission=permission))

    assert not run.checked
    assert run.reason == "check_failed" or "check_elsewhere" in dawnrun.warnings(run)


def test_a_check_that_reads_only_an_installed_copy_is_not_checked(dawnrun, in_worktree, repo, tmp_path):
    commit(repo, "src/calc.py", "answer = 42\n")
    site = tmp_path / "env/lib/python3.11/site-packages"
    site.mkdir(parents=True)
    (tmp_path / "env/bin").mkdir()
    (tmp_path / "env/bin/python").symlink_to(sys.executable)
    shutil.copy(repo / "src/calc.py", site)
    check = f"PYTHONPATH={site} {tmp_path}/env/bin/python -B -c 'import calc'"

    run = dawnrun.run_now(in_worktree("echo '(' >> src/calc.py", check_command=check, permission="full"))

    assert (run.status, run.checked) == ("completed", False)
    assert str(site) in dawnrun.warnings(run)["check_elsewhere"]


def test_a_process_that_the_agent_left_cannot_make_the_check_pass(dawnrun, in_worktree):
    late = "(until [ -e started ]; do sleep 0.02; done; echo late > fix.txt) >/dev/null 2>&1 &"
    check = "touch started; sleep 0.3; grep late fix.txt"

    run = dawnrun.run_now(
        in_worktree(f"echo early > fix.txt; {late}", check_command=check, permission="full")
    )

    assert (run.reason, dawnrun.changed_files(run)) == ("check_failed", ["fix.txt"])


def test_an_ignored_file_cannot_make_the_check_pass_and_is_kept_and_named(dawnrun, in_worktree, repo):
    commit(repo, ".gitignore", "lib/\n")

    run = dawnrun.run_now(in_worktree("mkdir lib; echo work > lib/new", check_command="cat lib/new"))

    assert run.reason == "check_failed"
    assert "lib/new" in dawnrun.warnings(run)["files_left_out"]
    assert (dawnrun.ctx.folder.run(run.id).left_out / "lib/new").read_text() == "work\n"


def test_an_edit_to_an_installed_dependency_cannot_make_the_check_pass(dawnrun, in_worktree, repo):
    commit(repo, ".gitignore", "node_modules/\n")
    setup = "mkdir -p node_modules; echo broken > node_modules/dep"

    run = dawnrun.run_now(
        in_worktree(
            "echo mended > node_modules/dep",
            setup_command=setup,
            check_command="grep mended node_modules/dep",
        )
    )

    assert run.reason == "check_failed"


@pytest.mark.parametrize("source", ["requirements.txt", "source.c"])
def test_setup_runs_again_when_the_change_outdates_what_it_made(dawnrun, in_worktree, repo, source):
    commit(repo, ".gitignore", "build/\n")
    commit(repo, source, "old\n")
    setup = f"mkdir -p build; cp {source} build/made"

    run = dawnrun.run_now(
        in_worktree(f"echo new > {source}", setup_command=setup, check_command="grep new build/made")
    )

    assert (run.checked, dawnrun.changed_files(run), dawnrun.warnings(run)) == (True, [source], {})


def test_worktreeinclude_copies_ignored_files_that_never_join_the_change(dawnrun, in_worktree, repo):
    commit(repo, ".gitignore", ".env\nother.key\n")
    commit(repo, ".worktreeinclude", ".env\nnot-ignored\n")
    for name in (".env", "other.key", "not-ignored"):
        (repo / name).write_text(f"{name}\n")

    run = dawnrun.run_now(
        in_worktree("cat .env other.key not-ignored 2>/dev/null; git add -f .env; echo x > fix")
    )

    assert (run.output, dawnrun.changed_files(run), dawnrun.warnings(run)) == (".env\n", ["fix"], {})


def test_files_past_the_patchs_limit_are_kept_and_named(dawnrun, in_worktree, monkeypatch):
    for module in (scanning, tracker):
        monkeypatch.setattr(module, "PATCH_BYTES", 10_000)

    run = dawnrun.run_now(in_worktree("seq 100000 > huge; echo small > small"))

    assert dawnrun.changed_files(run) == ["small"]
    assert "huge" in dawnrun.warnings(run)["files_left_out"]
    assert (dawnrun.ctx.folder.run(run.id).left_out / "huge").stat().st_size > 10_000


@pytest.mark.parametrize("isolation", ["worktree", "folder"])
def test_a_file_that_cannot_be_read_is_named_and_the_rest_is_kept(
    dawnrun, in_worktree, monkeypatch, isolation
):
    # Root can read anything, so the system's answer is stood in for.
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode: access(path, mode) and not str(path).endswith("/locked")
    )

    run = dawnrun.run_now(in_worktree("echo a > locked; chmod 0 locked; echo b > open", isolation=isolation))

    assert (run.status, dawnrun.changed_files(run)) == ("completed", ["open"])
    assert "locked" in dawnrun.warnings(run)["files_left_out"]


def test_the_check_has_a_time_limit_of_its_own(dawnrun, in_worktree, clock):
    automation = in_worktree(
        check_command="echo started; sleep 600", timeout_seconds=60, check_timeout_seconds=300
    )
    run = dawnrun.start(automation)
    eventually(lambda: "started" in dawnrun.text(run, "output"))

    clock.stay_awake(seconds=301)

    run = dawnrun.finish(run)
    assert (run.reason, "time limit of 5 min" in run.message) == ("check_failed", True)
