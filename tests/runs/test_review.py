"""Applying some files, Check Again, comments, and what a follow-up keeps of the run before it."""

import pytest

from app.automations import editing
from app.core.diffs.lines import Side
from app.core.problems import Conflict, Invalid
from app.runs import approvals, later_turns
from app.runs.review import actions as review
from app.runs.review import comments, diffs
from app.runs.review.whereabouts import places_of, whereabouts_of
from app.store.tables import Approval, ReviewComment, Turn
from tests.support.fake_agent import script
from tests.support.repositories import commit, git
from tests.support.waiting import eventually

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


def write(path, text):
    return script({"write": path, "text": text})


def check_again(dawnrun, run, **options):
    later_turns.check_again(dawnrun.ctx, run.id, **options)
    return dawnrun.finish(run)


class TestApply:
    @pytest.mark.both_databases
    def test_a_part_is_not_checked_and_the_rest_stays_to_review(self, dawnrun, in_worktree, repo):
        commit(repo, "old name.txt", TEN_LINES)
        edits = "mv 'old name.txt' 'résumé 日本.md'; echo b > b.txt"
        run = dawnrun.run_now(in_worktree(edits, check_command="true"))

        part = review.apply(dawnrun.ctx, run.id, ["résumé 日本.md"])

        assert (part.files_left, part.checked, dawnrun.run(run).checked) == (1, False, False)
        assert sorted(each.name for each in repo.glob("*.*")) == [".git", "README.md", "résumé 日本.md"]
        applied = whereabouts_of(dawnrun.ctx, run.id).applied
        left = [file for file in diffs.files_of(dawnrun.ctx, run.id) if file.id not in applied]
        assert [line.text for line in diffs.lines_of(dawnrun.ctx, run.id, *left) if line.new] == ["b"]
        assert not check_again(dawnrun, run).checked

        rest = review.apply(dawnrun.ctx, run.id)
        assert (rest.checked, dawnrun.change(run).state, (repo / "b.txt").exists()) == (True, "applied", True)

    def test_edits_that_are_there_already_are_not_called_applied(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree())
        commit(repo, "fix.txt", "fixed\n")

        said = review.apply(dawnrun.ctx, run.id).in_words()

        assert said == "The workspace already has these edits, so no file was written."
        assert (dawnrun.change(run).state, whereabouts_of(dawnrun.ctx, run.id).state) == ("applied", "merged")


class TestCheckAgain:
    def test_it_takes_in_an_edit_by_hand_and_leaves_the_status(self, dawnrun, in_worktree):
        run = dawnrun.run_now(in_worktree(check_command="grep right fix.txt", budget={"runs": 1}))
        (dawnrun.worktree(run) / "fix.txt").write_text("right\n")

        after = check_again(dawnrun, run)

        assert (after.status, after.checked, after.check_output) == ("failed", True, "right\n")
        assert b"+right" in dawnrun.change(run).patch
        assert [turn.cause for turn in dawnrun.all(Turn)] == ["first", "check"]

    def test_on_todays_base_it_finds_what_has_broken_the_change_since(self, dawnrun, in_worktree, repo):
        commit(repo, ".gitignore", "*.secret\n")
        edits = "echo a > a.txt; echo b > b.txt; echo s > key.secret"
        run = dawnrun.run_now(in_worktree(edits, check_command="test ! -e newer.txt"))
        review.apply(dawnrun.ctx, run.id, ["a.txt"])
        git(repo, "add", "a.txt")
        today = commit(repo, "newer.txt")

        after = check_again(dawnrun, run, on_new_base=True)

        assert (after.status, after.check_result, after.base_commit) == ("completed", "failed", today)
        assert (dawnrun.changed_files(run), dawnrun.change(run).is_split) == (["b.txt"], False)
        assert list(dawnrun.warnings(run)) == ["files_left_out", "unchecked_follow_up"]

    def test_a_conflict_with_todays_base_changes_nothing(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree("echo ours > README.md", check_command="true"))
        before = dawnrun.change(run).patch
        commit(repo, "README.md", "theirs\n")

        after = check_again(dawnrun, run, on_new_base=True)

        assert "Both have changed README.md" in dawnrun.text(run, "failure")
        assert (after.checked, after.base_commit, dawnrun.change(run).patch) == (
            True,
            run.base_commit,
            before,
        )

    def test_a_base_that_has_the_change_leaves_nothing_to_review(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree(check_command="true"))
        commit(repo, "fix.txt", "fixed\n")

        check_again(dawnrun, run, on_new_base=True)

        assert (dawnrun.change(run).state, dawnrun.worktree(run).exists()) == ("merged", False)

    @pytest.mark.parametrize(
        ("prompt", "check", "cause"), [("touch a", None, "no check command"), ("true", "true", "no change")]
    )
    def test_it_is_refused_with_the_cause(self, dawnrun, in_worktree, prompt, check, cause):
        run = dawnrun.run_now(in_worktree(prompt, check_command=check))

        with pytest.raises(Conflict, match=cause):
            later_turns.check_again(dawnrun.ctx, run.id)


class TestComments:
    @pytest.fixture
    def run(self, dawnrun, in_worktree, repo):
        commit(repo, "a.txt", TEN_LINES)
        return dawnrun.run_now(in_worktree(write("a.txt", TEN_LINES.replace("line 9", "```")), agent="fake"))

    def add(self, dawnrun, run, text, line, *, side=Side.NEW, start=None):
        return comments.add(dawnrun.ctx, run.id, "a.txt", text, side=side, line=line, start_line=start)

    @pytest.mark.both_databases
    def test_they_go_as_one_follow_up_that_quotes_their_lines(self, dawnrun, run):
        self.add(dawnrun, run, "Why a fence?", 9, start=8)
        self.add(dawnrun, run, "Keep this.", 9, side=Side.OLD)
        self.add(dawnrun, run, "Outside the diff.", 1)

        later_turns.send_comments(dawnrun.ctx, run.id, "Nearly there.")
        dawnrun.finish(run)

        assert dawnrun.blocks(run, "prompt")[-1].text == (
            "Nearly there.\n\n"
            "I have reviewed your change. Act on each comment below, and say what you did about it.\n\n"
            "a.txt, line 1:\n```diff\n line 1\n```\nOutside the diff.\n\n"
            "a.txt, lines 8 to 9:\n````diff\n line 8\n+```\n````\nWhy a fence?\n\n"
            "a.txt, line 9 before the change:\n```diff\n-line 9\n```\nKeep this."
        )
        assert dawnrun.all(ReviewComment) == []

    def test_a_refusal_loses_none_of_them(self, dawnrun, run):
        self.add(dawnrun, run, "Kept", 9)
        editing.edit(dawnrun.ctx, run.automation_id, {"budget": {"runs": 1}})

        with pytest.raises(Invalid, match="has no line 11"):
            self.add(dawnrun, run, "Past the end", 11)
        with pytest.raises(Conflict, match="budget"):
            later_turns.send_comments(dawnrun.ctx, run.id)

        assert [comment.text for comment in dawnrun.all(ReviewComment)] == ["Kept"]


class TestAFollowUpIsAWholeTurn:
    def test_apply_adds_an_edit_to_the_very_line_that_was_applied(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree(write("a.txt", "first\n"), agent="fake"))
        review.apply(dawnrun.ctx, run.id)
        dawnrun.follow_up(run, write("a.txt", "second\n"))

        review.apply(dawnrun.ctx, run.id)

        assert (repo / "a.txt").read_text() == "second\n"

    def test_keep_adds_one_commit_to_the_same_branch(self, dawnrun, in_worktree, repo):
        run = dawnrun.run_now(in_worktree(write("a.txt", "first\n"), agent="fake"))
        branch = review.keep_as_branch(dawnrun.ctx, run.id)
        first = git(repo, "rev-parse", branch)
        dawnrun.follow_up(run, write("a.txt", "second\n"))

        assert review.keep_as_branch(dawnrun.ctx, run.id) == branch

        assert (git(repo, "rev-parse", f"{branch}^"), git(repo, "show", f"{branch}:a.txt")) == (
            first,
            "second",
        )

    def test_what_was_answered_with_always_is_not_asked_again(self, dawnrun, in_worktree):
        touch = script({"run": "touch built"}, {"say": "Done."})
        run = dawnrun.start(in_worktree(touch, agent="fake", permission="ask"))
        [approval] = eventually(dawnrun.waiting_approvals)
        approvals.answer(dawnrun.ctx, approval.id, "always")

        dawnrun.follow_up(dawnrun.finish(run), touch)

        assert [each.id for each in dawnrun.all(Approval)] == [approval.id]
        assert dawnrun.all(Turn)[-1].status == "completed"

    def test_notes_that_were_edited_since_the_run_stand(self, dawnrun):
        def save(text):
            return script(
                {"mcp": "dawnrun-run", "tool": "save_notes", "arguments": {"notes": text}}, {"say": "Saved."}
            )

        automation = dawnrun.create(save("The agent's"), agent="fake")
        run = dawnrun.run_now(automation)
        assert dawnrun.automation(automation).notes == "The agent's"
        editing.save_notes(dawnrun.ctx, automation.id, "Mine")

        dawnrun.follow_up(run, save("Stale"))

        assert dawnrun.automation(automation).notes == "Mine"


def test_a_refusal_stops_asking_to_be_allowed_once_it_is(dawnrun, repo):
    steps = script({"run": "make audit"}, {"say": "I could not."})
    run = dawnrun.run_now(dawnrun.create(steps, agent="fake", workspace=str(repo), sandbox="off"))
    assert "Allow it" in dawnrun.warnings(run)["refused"]

    approvals.allow_refused(dawnrun.ctx, run.id)

    assert dawnrun.warnings(run)["refused"].endswith("Later runs may do it, so run it again.")


@pytest.mark.parametrize(
    ("fields", "session", "command"),
    [
        ({"agent": "copilot"}, "s-1", "copilot --resume s-1"),
        ({"agent": "copilot"}, "--yolo", None),
        ({"agent": "copilot", "sandbox": "strict"}, "s-1", None),
        ({"agent": "builtin"}, "s-1", None),
    ],
)
def test_the_terminal_command_starts_in_the_runs_folder(dawnrun, tmp_path, fields, session, command):
    (folder := tmp_path / "my project").mkdir()
    run = dawnrun.run_now(dawnrun.create(workspace=str(folder), sandbox="off"))
    with dawnrun.ctx.db.write() as tx:
        tx.merge(
            run.sqlmodel_update(
                {"session_id": session, "config": run.definition.changed(**fields).model_dump_json()}
            )
        )

    places = places_of(dawnrun.ctx, run.id)

    assert (places.folder, places.terminal_command) == (
        str(folder),
        command and f"cd '{folder}' && {command}",
    )
