"""What holds for a turn whatever its cause."""

from unittest import mock

import pytest

from app.core.definition import Definition, Rights
from app.runs import approvals, later_turns, queue
from app.runs.execution import sandboxing
from app.runs.review import actions
from app.store.tables import Automation, Turn
from app.system import secret_store
from app.workspaces import branches
from app.workspaces.files import delete
from app.workspaces.folders import folder_lock
from tests.support.fake_agent import script
from tests.support.repositories import commit, git
from tests.support.waiting import eventually

DONE = {"say": "Done."}
HOURLY = {"trigger": {"kind": "hourly"}, "enabled": True}


def check_again(dawnrun, run, **options):
    later_turns.check_again(dawnrun.ctx, run.id, **options)
    return dawnrun.finish(run)


@pytest.mark.parametrize("cause", ["follow_up", "check", "repair"])
def test_a_later_turn_obeys_an_edit_that_takes_rights_away(dawnrun, in_worktree, tmp_path, cause):
    secret_store.save(dawnrun.ctx.folder, "DEPLOY_KEY", "made-up-value-123")
    wait = f"until test -e {tmp_path}/edited; do touch {tmp_path}/waiting; sleep 0.02; done; false"
    look = f"test ! $DEPLOY_KEY || {{ {wait if cause == 'repair' else 'true'}; }}"
    check = f'echo "key=${{DEPLOY_KEY:+set}} outside=$(ls {tmp_path}/repo 2>/dev/null)"; {look}'
    fields = {"agent": "fake", "permission": "full", "secrets": ["DEPLOY_KEY"], "check_command": check}
    automation = in_worktree(script({"run": "echo a > a"}, DONE), repair_turns=1, **fields)
    run = dawnrun.start(automation)
    eventually((tmp_path / "waiting").exists if cause == "repair" else lambda: not dawnrun.run(run).is_busy)

    dawnrun.edit(automation, permission="auto", secrets=[])
    (tmp_path / "edited").touch()
    if cause == "follow_up":
        dawnrun.follow_up(run, script({"run": "echo b > a"}, DONE))
    elif cause == "check":
        check_again(dawnrun, run)

    assert dawnrun.finish(run).check_output == "key= outside=\n"
    assert dawnrun.all(Turn)[-1].cause == cause


def test_what_always_allowed_is_not_given_back_after_an_edit_has_removed_it(dawnrun, in_worktree):
    steps = script({"run": "touch a"}, DONE)
    automation = in_worktree(steps, agent="fake", permission="ask")
    run = dawnrun.start(automation)
    approvals.answer(dawnrun.ctx, eventually(dawnrun.waiting_approvals)[0].id, "always")
    dawnrun.finish(run)
    dawnrun.edit(automation, allowed_commands=[])

    queue.follow_up(dawnrun.ctx, run.id, steps)

    assert eventually(lambda: dawnrun.host.start_waiting() or dawnrun.waiting_approvals())


def test_every_right_can_be_taken_away():
    lists = dict.fromkeys(("allowed_commands", "allowed_tools", "allowed_paths", "allowed_hosts"), ("a",))
    switches = dict.fromkeys(("reads_github", "agent_may_run_check", "workspace_hooks"), True)
    writes = {"comment": True, "labels": ["a"], "pull_request": True}
    given = {"permission": "full", "sandbox": "off", "env": {"A": "1"}, "secrets": ["A"], "plugins": ["a"]}
    fields = given | lists | switches | {"github_writes": writes}
    most, least = Definition.read({"prompt": "-"} | fields), Definition(prompt="-", workspace_hooks=False)

    assert fields.keys() == Rights.model_fields.keys()
    assert most.limited_by(least) == least.limited_by(most) == least


def test_check_again_has_the_runs_variables(dawnrun, in_worktree, repo):
    automation = in_worktree(
        check_command='cat "$DAWNRUN_INPUT_FILE"; echo " $DAWNRUN_COMMIT_RANGE $DAWNRUN_DUE_AT"'
    )
    first = dawnrun.finish(queue.run_with_input(dawnrun.ctx, automation.id, "given").run)
    commit(repo, "later.txt")
    dawnrun.clock.stay_awake(hours=1)

    assert check_again(dawnrun, first).check_output == first.check_output
    assert len(first.check_output.split()) == 3


def test_setup_runs_again_before_a_check_if_it_has_failed(dawnrun, in_worktree, repo):
    commit(repo, ".gitignore", "node_modules\n")
    commit(repo, "setup.sh", "true\n")
    run = dawnrun.run_now(in_worktree(setup_command="sh setup.sh", check_command="true"))
    commit(repo, "setup.sh", "mkdir -p node_modules; false\n")

    assert not check_again(dawnrun, run, on_new_base=True).checked
    assert not check_again(dawnrun, run).checked


@pytest.fixture
def wrong_change(dawnrun, in_worktree, repo):
    """A run whose change fails its check, unless the setup is missing."""
    commit(repo, ".gitignore", "node_modules\n")
    automation = in_worktree(
        "echo wrong > result",
        setup_command="mkdir -p node_modules; echo wrong > node_modules/rule",
        check_command="! grep -qsf node_modules/rule result",
    )
    return dawnrun.run_now(automation)


def test_a_new_worktree_is_set_up_although_its_turn_was_stopped_before_that(dawnrun, wrong_change):
    delete(dawnrun.worktree(wrong_change))
    (cache,) = dawnrun.ctx.folder.setup_caches.iterdir()
    with folder_lock(dawnrun.ctx.folder.locks, cache):
        later_turns.check_again(dawnrun.ctx, wrong_change.id)
        eventually(lambda: dawnrun.host.start_waiting() or dawnrun.run(wrong_change).waiting_for == "folder")
        queue.stop(dawnrun.ctx, wrong_change.id)
        dawnrun.finish(wrong_change)

    assert not check_again(dawnrun, wrong_change).checked


def test_a_remade_worktree_is_set_up_although_its_turn_failed_before_that(dawnrun, wrong_change):
    (dawnrun.worktree(wrong_change) / "node_modules/stray").touch()
    with mock.patch.object(sandboxing, "renew_home", side_effect=OSError("No space left on device")):
        check_again(dawnrun, wrong_change)
    assert "No space left" in dawnrun.text(wrong_change, "failure")

    assert not check_again(dawnrun, wrong_change).checked


def test_the_base_is_not_checked_on_what_a_failed_setup_left(dawnrun, in_worktree, repo, signals):
    commit(repo, ".gitignore", "node_modules\n")
    # It fails once, at its second start.
    count = f"echo >> {signals}/setups; test $(wc -l < {signals}/setups) != 2"
    automation = in_worktree(
        setup_command=f"{count} && mkdir -p node_modules && touch node_modules/tool",
        check_command="ls node_modules/tool && test -e fix.txt",
        only_if_check_fails=True,
        allowed_paths=[str(signals)],
    )
    run = dawnrun.run_now(automation)
    commit(repo, "later.txt")

    assert check_again(dawnrun, run, on_new_base=True).checked
    assert "No such file" not in dawnrun.text(run, "output")


def test_what_a_stopped_check_has_edited_is_not_checked_later(dawnrun, in_worktree):
    check = "grep -q spoilt README.md || { echo spoilt > README.md; touch waiting; sleep 60; }"
    run = dawnrun.start(in_worktree(check_command=check, check_timeout_seconds=90))
    eventually(lambda: (path := dawnrun.worktree(run)) and (path / "waiting").exists())
    queue.stop(dawnrun.ctx, run.id)
    dawnrun.finish(run)

    later_turns.check_again(dawnrun.ctx, run.id)

    eventually(lambda: dawnrun.host.start_waiting() or "made again" in dawnrun.text(run, "notice"))


def test_a_missing_worktree_is_made_again_at_once(dawnrun, in_worktree):
    run = dawnrun.run_now(in_worktree(check_command="test -e fix.txt"))
    delete(dawnrun.worktree(run))

    assert check_again(dawnrun, run).checked


@pytest.mark.parametrize("isolation", ["worktree", "branch"])
def test_a_branch_that_git_had_made_before_a_kill_is_not_made_twice(
    dawnrun, in_worktree, repo, monkeypatch, isolation
):
    commit_to = branches.commit_to
    run = dawnrun.run_now(in_worktree("echo a > a; false", isolation=isolation))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(branches, "commit_to", lambda *args, **options: commit_to(*args, **options) or 1 / 0)
        actions.keep_as_branch(dawnrun.ctx, run.id)

    branch = actions.keep_as_branch(dawnrun.ctx, run.id)

    assert git(repo, "branch", "--list", "dawnrun/*").split() == [branch]
    assert git(repo, "rev-list", "--count", f"main..{branch}") == "1"


@pytest.mark.parametrize("cause", ["first", "follow_up"])
def test_a_reset_in_a_week_is_waited_for(dawnrun, in_worktree, clock, cause):
    limited = script({"run": "touch a"}, {"error": "Weekly limit reached. Try again in 7 days"})
    run = dawnrun.start(
        in_worktree(limited if cause == "first" else script(DONE), agent="fake", permission="auto")
    )
    if cause == "follow_up":
        queue.follow_up(dawnrun.ctx, dawnrun.finish(run).id, limited)
    eventually(lambda: dawnrun.host.start_waiting() or dawnrun.run(run).waiting_for == "limit")

    clock.stay_awake(days=7, seconds=1)
    queue.end_overdue(dawnrun.ctx)

    assert dawnrun.finish(run).status == "completed"
    assert [(turn.cause, turn.status) for turn in dawnrun.all(Turn)[-2:]] == [
        (cause, "failed"),
        ("resume", "completed"),
    ]


def test_a_run_that_waits_does_not_start_once_its_automation_is_disabled(dawnrun):
    automation = dawnrun.create(script({"error": "Connection refused"}), agent="fake", **HOURLY)
    run = dawnrun.start_next_slot(automation)
    eventually(lambda: dawnrun.run(run).waiting_for == "network")

    dawnrun.edit(automation, enabled=False)
    dawnrun.ticker.tick()

    assert (dawnrun.run(run).status, "disabled" in dawnrun.run(run).message) == ("cancelled", True)


def test_an_unreadable_follower_does_not_keep_runs_from_being_recorded(dawnrun):
    first = dawnrun.create()
    follower = dawnrun.create(trigger={"kind": "after", "automation_id": first.id}, enabled=True)
    with dawnrun.ctx.db.write() as tx:
        tx.get_one(Automation, follower.id).config = "{"

    assert dawnrun.run_now(first).status == "completed"


def test_a_follow_up_is_stored_without_a_known_secret(dawnrun):
    secret_store.save(dawnrun.ctx.folder, "DEPLOY_KEY", "made-up-value-123")

    dawnrun.follow_up(dawnrun.run_now(dawnrun.create(agent="fake")), "Use made-up-value-123.")

    assert dawnrun.all(Turn)[-1].prompt == "Use [secret]."
