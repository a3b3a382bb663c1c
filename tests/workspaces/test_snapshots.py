import pytest

from app.workspaces.snapshots import snapshot
from tests.support.repositories import commit, git, make_repository


def test_only_what_changed_since_is_reported_and_the_repository_is_not_written(repo, tmp_path):
    (repo / "README.md").write_text("the user's edit\n")
    (repo / "draft").write_text("the user's file\n")
    stored = {file: file.read_bytes() for file in (repo / ".git").rglob("*") if file.is_file()}
    before = snapshot(repo, tmp_path / "scratch")
    assert not before.changes()

    (repo / "draft").write_text("the user's file\nthe agent's line\n")
    changes = before.changes()

    assert (changes.files, changes.insertions, changes.deletions) == (1, 1, 0)
    assert b"+the agent's line" in changes.patch
    assert {file: file.read_bytes() for file in (repo / ".git").rglob("*") if file.is_file()} == stored


def test_commits_count_and_only_inside_the_workspace(tmp_path):
    repo = make_repository(tmp_path / "repo", empty=True)
    (repo / "site").mkdir()
    before = snapshot(repo / "site", tmp_path)

    commit(repo, "site/page")
    commit(repo, "elsewhere")

    assert before.changes().files == 1
    assert b"b/site/page" in before.changes().patch


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree", "--split-index"])
def test_a_flag_in_the_index_hides_no_change(repo, tmp_path, flag):
    git(repo, "update-index", flag, "README.md")
    before = snapshot(repo, tmp_path)

    (repo / "README.md").write_text("changed\n")

    assert b"+changed" in before.changes().patch


def test_a_plain_folder_has_no_snapshot(tmp_path):
    assert snapshot(tmp_path, tmp_path / "scratch") is None
