"""Worktrees, review and follow-ups."""

import json

import pytest

from app.automations import editing, preferences
from app.core.problems import Conflict
from app.inbox import triage
from app.maintenance import housekeeping
from app.runs.review import actions as review
from app.runs.review import changes
from tests.support.fake_agent import script
from tests.support.repositories import add_remote, clone, commit, git
from tests.support.waiting import eventually

NIGHTLY = {"enabled": True, "trigger": {"kind": "daily", "time": "02:00"}}
FIX = "echo fixed > fix.txt"


def worktrees(repo):
    """The refs that hold each worktree's base."""
    return git(repo, "for-each-ref", "refs/dawnrun").splitlines()


def test_only_worktrees_with_changes_remain_and_no_clean_up_takes_them(dawnrun, in_worktree, repo, clock):
    idle, busy = in_worktree("true"), in_worktree()
    for number in range(13):
        dawnrun.run_now(busy if number % 5 == 0 else idle)
    assert len(worktrees(repo)) == 3

    triage.read_all(dawnrun.ctx)
    preferences.change(dawnrun.ctx, retention_days=1)
    clock.stay_awake(days=400)
    housekeeping.clean_up(dawnrun.ctx)

    assert len(worktrees(repo)) == len(dawnrun.runs()) == len(list(dawnrun.ctx.folder.runs.iterdir())) == 3


def test_the_users_checkout_index_and_head_are_untouched(dawnrun, in_worktree, repo):
    automation = in_worktree(
        f"{FIX}; git add .; git -c user.name=A -c user.email=a@b commit -qm Fix; echo more > loose.txt"
    )
    git(repo, "switch", "-qc", "elsewhere")
    (repo / "staged.txt").write_text("mine")
    git(repo, "add", "staged.txt")
    (repo / "README.md").write_text("dirty")
    before = git(repo, "status", "--porcelain=v2", "--branch")

    run = dawnrun.run_now(automation)

    assert run.status == "completed", run.output
    assert git(repo, "status", "--porcelain=v2", "--branch") == before
    patch = changes.patch_of(dawnrun.ctx, run.id).decode()
    assert "+fixed" in patch and "+more" in patch and "mine" not in patch


def test_a_run_starts_at_the_remotes_tip_or_says_that_the_base_may_be_stale(
    dawnrun, in_worktree, repo, tmp_path
):
    add_remote(repo, tmp_path / "remote.git")
    colleague = clone(tmp_path / "remote.git", tmp_path / "colleague")
    tip = [commit(colleague, f"{number}.txt") for number in range(3)][-1]
    git(colleague, "push", "-q")
    automation = in_worktree("git rev-parse HEAD")

    run = dawnrun.run_now(automation)
    assert run.base_commit == run.output.strip() == tip

    (tmp_path / "remote.git").rename(tmp_path / "gone.git")
    assert [warning.kind for warning in dawnrun.run_now(automation).warnings] == ["stale_base"]


def test_a_failed_setup_keeps_its_output_and_starts_no_agent(dawnrun, in_worktree, repo):
    run = dawnrun.run_now(in_worktree(setup_command="touch half-done; echo no lockfile; exit 2"))

    assert (run.reason, run.output, dawnrun.blocks(run, "prompt")) == ("setup_failed", "no lockfile\n", [])
    assert worktrees(repo) == []


def test_what_only_setup_and_check_left_behind_is_nothing_to_review(dawnrun, in_worktree, repo):
    run = dawnrun.run_now(
        in_worktree(
            "cat built", setup_command="echo x > built", check_command="touch .cache; echo y > README.md"
        )
    )

    assert (run.status, dawnrun.change(run), worktrees(repo)) == ("completed", None, [])


def test_new_files_from_setup_and_check_stay_out_of_the_change_unless_the_agent_wrote_to_them(
    dawnrun, in_worktree, repo
):
    commands = {"setup_command": "touch built lock", "check_command": "touch report fix.txt built"}
    run = dawnrun.run_now(in_worktree(f"{FIX}; echo pinned > lock", **commands))

    branch = review.keep_as_branch(dawnrun.ctx, run.id)

    assert dawnrun.change(run).files == 2
    assert git(repo, "diff", "--name-only", "HEAD", branch).split() == ["fix.txt", "lock"]
    assert not dawnrun.worktree(run).parent.exists()


def test_later_nights_are_skipped_while_a_change_awaits_review(dawnrun, in_worktree):
    automation = in_worktree(skip_while_awaiting_review=True, **NIGHTLY)

    nights = [dawnrun.run_next_slot(automation) for _ in range(3)]
    assert [run.reason for run in nights] == [None, "awaiting_review", "awaiting_review"]

    review.discard(dawnrun.ctx, nights[0].id)
    assert dawnrun.run_next_slot(automation).status == "completed"


@pytest.mark.both_databases
def test_apply_puts_the_change_in_the_workspace_once(dawnrun, in_worktree, repo):
    run = dawnrun.run_now(in_worktree())

    review.apply(dawnrun.ctx, run.id)

    assert (git(repo, "status", "--porcelain"), worktrees(repo)) == ("?? fix.txt", [])
    assert (dawnrun.change(run).state, dawnrun.run(run).unread_since) == ("applied", None)
    with pytest.raises(Conflict, match="no change that awaits"):
        review.apply(dawnrun.ctx, run.id)


def test_a_conflict_is_refused_cleanly_and_the_change_can_still_be_kept(dawnrun, in_worktree, repo):
    run = dawnrun.run_now(in_worktree(f"{FIX}; echo theirs > README.md", name="Nightly fix"))
    (repo / "README.md").write_text("mine\n")

    with pytest.raises(Conflict, match=r"README\.md"):
        review.apply(dawnrun.ctx, run.id)
    assert not (repo / "fix.txt").exists()

    assert review.keep_as_branch(dawnrun.ctx, run.id) == f"dawnrun/nightly-fix-{run.id}"
    assert git(repo, "show", f"dawnrun/nightly-fix-{run.id}:README.md") == "theirs"


@pytest.mark.parametrize("accept", [review.apply, review.keep_as_branch])
def test_work_that_the_diff_lacks_is_shown_before_the_worktree_goes(dawnrun, in_worktree, repo, accept):
    run = dawnrun.run_now(in_worktree(check_command="true"))
    (dawnrun.worktree(run) / "later.txt").write_text("later\n")

    with pytest.raises(Conflict, match="Review the new diff"):
        accept(dawnrun.ctx, run.id)
    assert (dawnrun.change(run).files, dawnrun.run(run).checked) == (2, False)

    review.apply(dawnrun.ctx, run.id)
    assert git(repo, "status", "--porcelain").split() == ["??", "fix.txt", "??", "later.txt"]


def test_deleting_an_automation_keeps_its_unreviewed_work_as_a_branch(dawnrun, in_worktree, repo):
    automation = in_worktree(name="Fix")
    run = dawnrun.run_now(automation)

    editing.delete(dawnrun.ctx, automation.id)

    assert git(repo, "show", f"dawnrun/fix-{run.id}:fix.txt") == "fixed"
    assert (dawnrun.runs(), worktrees(repo), list(dawnrun.ctx.folder.runs.iterdir())) == ([], [], [])


def test_a_run_in_the_folder_itself_shows_only_its_own_changes(dawnrun, repo):
    (repo / "README.md").write_text("the user's own edit")

    change = dawnrun.change(dawnrun.run_now(dawnrun.create(FIX, workspace=str(repo), permission="edit")))

    assert (change.state, change.files, b"+fixed" in change.patch) == ("made_in_place", 1, True)


def test_runs_that_may_write_in_one_folder_take_turns(dawnrun, repo):
    fields = {"workspace": str(repo), "permission": "edit"}
    slow = "echo begin >> order; until test -e go; do sleep 0.02; done; echo end >> order"
    first = dawnrun.start(dawnrun.create(slow, **fields))
    eventually((repo / "order").exists)
    second = dawnrun.start(dawnrun.create("echo second >> order", **fields))
    eventually(lambda: "Waiting" in dawnrun.text(second, "notice"))

    (repo / "go").touch()
    dawnrun.finish(first), dawnrun.finish(second)

    assert (repo / "order").read_text().split() == ["begin", "end", "second"]


class TestFollowUps:
    WRITE = script({"write": "a.txt", "text": "a\n"}, {"say": "First."})

    def test_it_continues_in_the_same_worktree_after_a_restart_and_changes_no_record(
        self, dawnrun, in_worktree
    ):
        automation = in_worktree(self.WRITE, agent="fake", check_command="true")
        run = dawnrun.run_now(automation)
        before = dawnrun.automation(automation)
        assert run.checked
        dawnrun.restart()

        after = dawnrun.follow_up(
            run, script({"run": "cat a.txt"}, {"write": "b.txt", "text": "b\n"}, {"tell": "session"})
        )

        assert run.session_id == after.session_id
        assert json.loads(dawnrun.blocks(run, "message")[-1].text)["loaded"]
        assert (after.status, after.output, after.finished_at) == ("completed", "First.", run.finished_at)
        assert (dawnrun.change(run).files, after.checked) == (2, True)
        assert dawnrun.automation(automation) == before

    def test_it_has_the_runs_permissions_and_not_todays(self, dawnrun, repo):
        automation = dawnrun.create("Hello", agent="fake", workspace=str(repo))
        run = dawnrun.run_now(automation)
        dawnrun.edit(automation, permission="full")

        dawnrun.follow_up(run, self.WRITE)

        assert dawnrun.blocks(run, "decision")[0].data["verdict"] == "refused"
        assert not (repo / "a.txt").exists()

    def test_a_worktree_that_removed_itself_is_made_again(self, dawnrun, in_worktree):
        run = dawnrun.run_now(in_worktree("Hello", agent="fake"))

        dawnrun.follow_up(run, self.WRITE)

        assert dawnrun.change(run).state == "awaiting_review"

    def test_it_builds_on_a_change_that_was_applied(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree(self.WRITE, agent="fake"))
        review.apply(dawnrun.ctx, run.id)
        dawnrun.follow_up(run, "Only a question")
        assert (dawnrun.change(run).state, worktrees(repo)) == ("applied", [])

        dawnrun.follow_up(run, script({"write": "b.txt", "text": "b\n"}))
        assert dawnrun.change(run).files == 2
        review.apply(dawnrun.ctx, run.id)

        assert [(repo / name).read_text() for name in ("a.txt", "b.txt")] == ["a\n", "b\n"]

    def test_what_was_typed_is_kept_when_the_agent_cannot_start(self, dawnrun):
        run = dawnrun.run_now(dawnrun.create("Hello", agent="fake"))
        del dawnrun.ctx.settings.agents["fake"]

        dawnrun.follow_up(run, "A long thought")

        assert [block.text for block in dawnrun.blocks(run, "prompt")] == ["Hello", "A long thought"]

    def test_its_failure_is_in_the_session_and_leaves_the_status(self, dawnrun):
        run = dawnrun.follow_up(dawnrun.run_now(dawnrun.create("Hello", agent="fake")), script({"exit": 1}))

        assert (run.status, len(dawnrun.blocks(run, "failure"))) == ("completed", 1)

    def test_a_script_has_no_conversation(self, dawnrun):
        with pytest.raises(Conflict, match="no conversation"):
            dawnrun.follow_up(dawnrun.run_now(dawnrun.create()), "And then?")
