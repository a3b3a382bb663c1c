import pytest

from app.core.runs.statuses import RunFailed
from app.workspaces.repository import Repository, branches, current_branch, is_repository
from tests.support.repositories import git


def test_branches_are_read_from_the_folder_whatever_the_environment_names(repo, tmp_path, monkeypatch):
    git(repo, "branch", "feature/a")
    git(repo, "tag", "main")
    monkeypatch.setenv("GIT_DIR", str(repo / ".git"))

    assert (is_repository(repo), current_branch(repo)) == (True, "main")
    assert sorted(branches(repo)) == ["feature/a", "main"]
    assert (is_repository(tmp_path), current_branch(tmp_path), branches(tmp_path)) == (False, None, [])


def test_a_detached_head_is_on_no_branch(repo):
    git(repo, "checkout", "--detach")

    assert current_branch(repo) is None


def test_missing_git_is_named(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))

    with pytest.raises(RunFailed, match="Install git"):
        Repository.at(repo)
