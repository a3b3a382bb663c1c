import socket

import pytest

from app.core.runs.statuses import RunFailed
from app.system import git as git_module
from app.workspaces.base import Base, fetch_base
from app.workspaces.repository import Repository
from tests.support.repositories import add_remote, clone, commit, git


@pytest.fixture
def remote_tip(repo, tmp_path):
    """The remote is three commits ahead."""
    other = clone(add_remote(repo, tmp_path / "remote.git"), tmp_path / "other")
    *_, tip = (commit(other, name) for name in "abc")
    git(other, "push")
    return tip


def test_the_base_is_the_remotes_tip_and_no_branch_moves(repo, remote_tip):
    before = git(repo, "rev-parse", "main")
    git(repo, "checkout", "--detach")
    git(repo, "config", "remote.origin.fetch", "+refs/heads/*:refs/heads/*")

    base = fetch_base(Repository.at(repo), "main")

    assert base == Base(remote_tip, "The base is origin/main, 3 commits ahead of your main.")
    assert git(repo, "rev-parse", "main") == before
    assert fetch_base(Repository.at(repo), "origin/main") == Base(remote_tip)


def test_unpushed_commits_count_unless_the_branches_have_diverged(repo, remote_tip):
    commit(repo, "mine")
    diverged = fetch_base(Repository.at(repo), "main")
    git(repo, "rebase", "origin/main")
    ahead = fetch_base(Repository.at(repo), "main")

    assert diverged.commit == remote_tip
    assert "without your 1 commit" in diverged.note
    assert ahead == Base(
        git(repo, "rev-parse", "main"), "The base is your main, 1 commit ahead of origin/main."
    )


def test_when_the_remote_never_answers_the_base_may_be_stale(repo, remote_tip, monkeypatch):
    fetch_base(Repository.at(repo), "main")
    monkeypatch.setattr(git_module, "NETWORK_TIME_LIMIT_SECONDS", 0.3)
    monkeypatch.setenv("no_proxy", "*")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        git(repo, "remote", "set-url", "origin", f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}/x")

        base = fetch_base(Repository.at(repo), "main")

    assert base.commit == remote_tip
    assert "could not be fetched" in base.stale_because
    assert "secret" not in base.stale_because


@pytest.mark.usefixtures("remote_tip")
def test_a_branch_that_was_never_pushed_is_its_own_base(repo):
    git(repo, "checkout", "-b", "draft")
    tip = commit(repo, "draft")

    assert fetch_base(Repository.at(repo), "draft") == Base(
        tip, "There is no origin/draft, so the local branch is the base."
    )


def test_without_a_remote_there_is_nothing_to_say(repo):
    assert (
        fetch_base(Repository.at(repo), "main")
        == fetch_base(Repository.at(repo), None)
        == Base(git(repo, "rev-parse", "HEAD"))
    )


@pytest.mark.usefixtures("remote_tip")
@pytest.mark.parametrize("name", ["gone", "--all", "a:b", "*"])
def test_an_unknown_branch_names_the_fix(repo, name):
    with pytest.raises(RunFailed, match="choose another base branch"):
        fetch_base(Repository.at(repo), name)
