import pytest

from app.core.diffs.listing import list_files
from app.workspaces.repository import Repository
from app.workspaces.tracking.tracker import ChangeTracker
from tests.support.repositories import commit, git, make_repository


def started(workspace, folder):
    tracker = ChangeTracker.in_place(Repository.at(workspace), folder)
    tracker.start()
    return tracker


def patch_of(tracker):
    tracker.collect()
    return tracker.patch()


def test_only_what_changed_since_is_reported_and_the_repository_is_not_written(repo, tmp_path):
    (repo / "README.md").write_text("the user's edit\n")
    (repo / "draft").write_text("the user's file\n")
    stored = {file: file.read_bytes() for file in (repo / ".git").rglob("*") if file.is_file()}
    tracker = started(repo, tmp_path / "scratch")
    assert not patch_of(tracker)

    (repo / "draft").write_text("the user's file\nthe agent's line\n")
    [file] = list_files(patch := patch_of(tracker))

    assert (file.insertions, file.deletions) == (1, 0)
    assert b"+the agent's line" in patch
    assert {file: file.read_bytes() for file in (repo / ".git").rglob("*") if file.is_file()} == stored


def test_commits_count_and_only_inside_the_workspace(tmp_path):
    repo = make_repository(tmp_path / "repo", empty=True)
    (repo / "site").mkdir()
    tracker = started(repo / "site", tmp_path)

    commit(repo, "site/page")
    commit(repo, "elsewhere")

    assert len(list_files(patch_of(tracker))) == 1
    assert b"b/site/page" in patch_of(tracker)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree", "--split-index"])
def test_a_flag_in_the_index_hides_no_change(repo, tmp_path, flag):
    git(repo, "update-index", flag, "README.md")
    tracker = started(repo, tmp_path)

    (repo / "README.md").write_text("changed\n")

    assert b"+changed" in patch_of(tracker)


def test_a_conflict_outside_the_workspace_does_not_stop_the_tracking(repo, tmp_path):
    commit(repo, "site/page")
    git(repo, "switch", "-c", "side")
    commit(repo, "README.md", "side\n")
    git(repo, "switch", "main")
    commit(repo, "README.md", "main\n")
    with pytest.raises(AssertionError, match="could not apply"):
        git(repo, "cherry-pick", "side")
    tracker = started(repo / "site", tmp_path)

    (repo / "site/page").write_text("changed\n")

    assert [file.path for file in list_files(patch_of(tracker))] == ["site/page"]
    assert git(repo, "status", "--short", "README.md") == "UU README.md"
