"""Merge, and what the page says of the checkout and the branch."""

import random
from contextlib import suppress

import pytest

from app.core.problems import Conflict, Invalid
from app.runs.review import actions
from app.runs.review.whereabouts import whereabouts_of
from tests.support.fake_agent import script
from tests.support.parts_project import set_part
from tests.support.repositories import add_remote, commit, git


@pytest.mark.parametrize("before", [None, actions.apply, actions.keep_as_branch])
@pytest.mark.parametrize("has_moved", [False, True])
def test_it_commits_to_the_tip_and_leaves_other_edits(
    dawnrun, repo, fixer, merge, tmp_path, before, has_moved
):
    run = dawnrun.run_now(fixer())
    remote, tip = (
        add_remote(repo, tmp_path / "remote"),
        commit(repo, "other") if has_moved else run.base_commit,
    )
    if before:
        before(dawnrun.ctx, run.id)
    (repo / "README.md").write_text("unstaged\n")
    (repo / "staged").touch()
    git(repo, "add", "staged")

    assert merge(run) == "merged"

    assert git(repo, "log", "--format=%P %s", "-1") == f"{tip} Fix a"
    assert git(repo, "status", "--porcelain").split() == ["M", "README.md", "A", "staged"]
    assert (repo / "parts/a").read_text().startswith("mended")
    assert git(remote, "rev-parse", "main") == run.base_commit
    assert dawnrun.causes(run) == ["first", *["merge"] * has_moved]


def test_it_moves_a_branch_that_is_not_checked_out(dawnrun, repo, fixer, merge):
    run = dawnrun.run_now(fixer())
    git(repo, "switch", "--quiet", "--create", "feature")

    assert merge(run) == "merged"

    assert git(repo, "diff", "--name-only", "HEAD", "main") == "parts/a"
    assert git(repo, "status", "--porcelain") == ""


def test_it_stops_at_the_users_edit_of_the_same_file(dawnrun, repo, fixer, merge):
    run = dawnrun.run_now(fixer())
    (repo / "parts/a").write_text("mine\n")

    with pytest.raises(Conflict, match=r"Nothing was merged\. You have uncommitted edits in parts/a"):
        merge(run)

    assert (git(repo, "rev-parse", "HEAD"), (repo / "parts/a").read_text()) == (run.base_commit, "mine\n")


@pytest.mark.parametrize("trouble", ["conflict", "failure"])
def test_it_stops_where_the_change_does_not_pass_on_the_tip(dawnrun, repo, fixer, merge, trouble):
    run = dawnrun.run_now(fixer(lint_command="test ! -e rule || ! grep -q mended parts/a"))
    tip = set_part(repo, "a", "broken too") if trouble == "conflict" else commit(repo, "rule")

    assert (merge(run), git(repo, "rev-parse", "HEAD")) == ("awaiting_review", tip)


def test_a_lasting_branch_is_checked_and_merged_whole(dawnrun, repo, in_worktree, merge):
    automation = in_worktree("touch $DAWNRUN_RUN_ID", isolation="branch", check_command="true")
    _, run = dawnrun.run_now(automation), dawnrun.run_now(automation)

    assert merge(run) == "merged"

    assert git(repo, "log", "--format=%s").splitlines() == ["Update 2", "Update 1", "Start the project"]


def test_a_commit_has_the_agents_title_in_the_repositorys_style(dawnrun, repo, agents_fix, merge):
    for number in range(6):
        commit(repo, f"file-{number}", message=f"feat(core): add file {number}")

    merge(agents_fix("true"))

    assert git(repo, "log", "-1", "--format=%B").split("\n\n")[:2] == [
        "fix: mend the first part",
        "Mends 1, breaks 0.",
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_page_says_what_git_holds_after_any_order_of_actions(dawnrun, repo, in_worktree, seed):
    ctx, chance, names = dawnrun.ctx, random.Random(seed), "abc"
    for name in names:
        commit(repo, name, "0\n")

    def writing(files):
        wanted.update(dict.fromkeys(files, f"{chance.random()}\n"))
        return script(
            {"run": "; ".join(f"echo {wanted[name].strip()} > {name}" for name in files)}, {"say": "Done."}
        )

    def follow_up():
        if dawnrun.change(run).state != "discarded":
            dawnrun.follow_up(run, writing(chance.sample(names, 1)))

    def apply_all():
        if actions.apply(ctx, run.id).checked:
            assert {name: (repo / name).read_text() for name in names} == wanted

    wanted = {}
    run = dawnrun.run_now(in_worktree(writing(names), agent="fake", permission="auto", check_command="true"))
    steps = [
        lambda: actions.apply(ctx, run.id, chance.sample(names, 1)),
        lambda: actions.keep_as_branch(ctx, run.id),
        lambda: git(repo, "restore", chance.choice(names)),
        lambda: (repo / chance.choice(names)).write_text("mine\n"),
        *[apply_all, follow_up] * 2,
    ]
    for step in (*chance.choices(steps, k=9), lambda: actions.discard(ctx, run.id)):
        with suppress(Conflict, Invalid):
            step()
        said, branch = whereabouts_of(ctx, run.id), dawnrun.change(run).branch
        there = sum((repo / name).read_text() == wanted[name] for name in names)
        assert (len(said.applied), said.is_checked) == (there, True)
        if branch:
            is_exact = all(f"{git(repo, 'show', f'{branch}:{name}')}\n" == wanted[name] for name in names)
            assert (said.on_branch == "exactly") == is_exact


def test_apply_writes_again_what_was_undone(dawnrun, repo, fixer):
    actions.apply(dawnrun.ctx, (run := dawnrun.run_now(fixer())).id)
    git(repo, "restore", ".")
    assert whereabouts_of(dawnrun.ctx, run.id).applied == []

    assert actions.apply(dawnrun.ctx, run.id).checked

    assert (repo / "parts/a").read_text().startswith("mended")
