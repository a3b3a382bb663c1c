"""Repositories as people really have them, in a worktree and in place."""

import shutil
from collections import namedtuple

import pytest

from app.core.problems import Conflict
from app.maintenance import housekeeping, stray_worktrees
from app.runs.review import actions as review
from app.runs.review.whereabouts import whereabouts_of
from app.store.tables import Run
from app.workspaces import pushing
from app.workspaces.repository import Repository
from tests.support.repositories import add_remote, commit, git, make_repository

in_both = pytest.mark.parametrize("isolation", ["worktree", "folder"])


@in_both
def test_a_submodule_is_there_and_an_edit_inside_it_is_named(dawnrun, in_worktree, repo, tmp_path, isolation):
    git(
        repo, "-c", "protocol.file.allow=always", "submodule", "add", make_repository(tmp_path / "lib"), "lib"
    )
    git(repo, "commit", "-m", "Add a submodule")

    run = dawnrun.run_now(
        in_worktree("cat lib/README.md; echo x >> lib/README.md; echo y > top", isolation=isolation)
    )

    assert (run.output, dawnrun.changed_files(run)) == ("# Project\n", ["top"])
    assert "lib/README.md" in dawnrun.warnings(run)["files_left_out"]
    kept_in = repo if isolation == "folder" else dawnrun.ctx.folder.run(run.id).left_out
    assert (kept_in / "lib/README.md").read_text() == "# Project\nx\n"


@in_both
def test_a_required_filter_finds_its_key_and_nothing_is_stored_in_clear(
    dawnrun, in_worktree, repo, isolation
):
    (repo / ".git/crypt").mkdir()
    (repo / ".git/crypt/key").write_text("n-za-m")
    for way in ("clean", "smudge"):
        git(
            repo,
            "config",
            f"filter.crypt.{way}",
            'key=$(cat "$(git rev-parse --git-dir)/crypt/key") && tr a-z $key',
        )
    git(repo, "config", "filter.crypt.required", "true")
    commit(repo, ".gitattributes", "secret filter=crypt\n")
    commit(repo, "secret", "apple\n")

    run = dawnrun.run_now(in_worktree("cat secret; echo pear > secret", isolation=isolation))
    assert (run.output, b"pear" in dawnrun.change(run).patch) == ("apple\n", False)

    if isolation == "worktree":
        review.apply(dawnrun.ctx, run.id)
    assert (repo / "secret").read_text() == "pear\n"


def test_a_bare_layout_is_read_in_place_and_applied_to_its_checkout(dawnrun, in_worktree, repo, tmp_path):
    root = tmp_path / "layout"
    git(tmp_path, "clone", "--bare", repo, root / ".bare")
    (root / ".git").write_text("gitdir: ./.bare\n")
    git(root, "worktree", "add", "main", "main")

    digest = dawnrun.run_now(dawnrun.create("git log --format=%s", workspace=str(root)))
    review.apply(dawnrun.ctx, dawnrun.run_now(in_worktree(workspace=str(root))).id)

    assert (digest.output, (root / "main/fix.txt").read_text()) == ("Start the project\n", "fixed\n")


def test_an_agent_can_commit_where_signing_would_fail(dawnrun, in_worktree, repo):
    for key, value in {
        "commit.gpgSign": "true",
        "gpg.program": "/missing",
        "user.name": "A",
        "user.email": "a@b",
    }.items():
        git(repo, "config", key, value)

    run = dawnrun.run_now(in_worktree("echo x > x && git add x && git commit -qm Mine"))

    assert git(repo, "log", "-1", "--format=%s", review.keep_as_branch(dawnrun.ctx, run.id)) == "Mine"


def test_a_change_can_be_applied_after_its_repository_was_moved(dawnrun, in_worktree, repo, tmp_path):
    automation = in_worktree()
    run = dawnrun.run_now(automation)
    moved = repo.rename(tmp_path / "moved")
    with pytest.raises(Conflict, match="choose its new folder"):
        review.apply(dawnrun.ctx, run.id)

    dawnrun.edit(automation, workspace=str(moved))
    review.apply(dawnrun.ctx, run.id)

    assert (moved / "fix.txt").read_text() == "fixed\n"
    assert len(git(moved, "worktree", "list").splitlines()) == 1


def test_apply_names_the_branch_when_it_is_not_the_base(dawnrun, in_worktree, repo):
    run = dawnrun.run_now(in_worktree())
    assert whereabouts_of(dawnrun.ctx, run.id).note == ""
    git(repo, "switch", "-c", "topic")

    note = review.apply(dawnrun.ctx, run.id).in_words()

    assert note.endswith("The workspace is on the branch topic, and the run began on main.")


def test_a_pull_request_never_publishes_the_users_unpushed_commits(dawnrun, in_worktree, repo, tmp_path):
    add_remote(repo, tmp_path / "remote.git")
    commit(repo, "private")
    run = dawnrun.run_now(in_worktree(check_command="true"))

    with pytest.raises(Conflict, match="1 commit of main that origin/main lacks"):
        pushing.published_base(Repository.at(repo), "main", run.base_commit)


def test_after_a_restore_no_run_adopts_an_old_worktree_and_its_work_is_offered(dawnrun, in_worktree, repo):
    automation = in_worktree()
    lost = dawnrun.run_now(automation)
    path = dawnrun.worktree(lost)
    with dawnrun.ctx.db.write() as tx:
        tx.delete(tx.get(Run, lost.id))
        tx.connection().exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = 'run'")

    again = dawnrun.run_now(dawnrun.edit(automation, prompt="echo other > other"))
    housekeeping.clean_up(dawnrun.ctx)

    assert (again.id, dawnrun.changed_files(again)) == (lost.id, ["other"])
    assert [stray.path for stray in stray_worktrees.strays(dawnrun.ctx)] == [str(path)]
    branch = stray_worktrees.keep_as_branch(dawnrun.ctx, str(path))
    assert (git(repo, "diff", "--name-only", "main", branch), stray_worktrees.strays(dawnrun.ctx)) == (
        "fix.txt",
        [],
    )


def test_no_worktree_is_begun_on_a_nearly_full_disk(dawnrun, in_worktree, monkeypatch):
    usage = namedtuple("Usage", "total used free")(10**11, 10**11, 10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)

    run = dawnrun.run_now(in_worktree())

    assert (run.reason, "nearly full" in run.message) == ("workspace_error", True)
    assert not dawnrun.worktree(run).exists()
