from datetime import UTC, datetime, timedelta

import pytest

from app.core.runs.statuses import RunFailed
from app.system.git import Git
from app.workspaces.history import commits_since
from tests.support.repositories import commit, git, make_repository

SINCE = datetime(2026, 3, 1, tzinfo=UTC)
OLD, NEW = SINCE - timedelta(days=1), SINCE + timedelta(days=1)


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo", empty=True)


def add(repo, name, at=NEW):
    return commit(repo, name, message=name, at=at)


def look(repo, mark=None):
    commits = commits_since(Git(repo), tip_ref="HEAD", mark=mark, since=SINCE)
    subjects = sorted(git(repo, "log", "--format=%s", *commits.range.split()).split())
    assert commits.count == len(subjects)
    return commits, subjects


def test_a_first_run_includes_a_recent_root_commit(repo):
    add(repo, "a")
    tip = add(repo, "b")

    commits, subjects = look(repo)

    assert (commits.tip, subjects) == (tip, ["a", "b"])


def test_a_first_run_leaves_out_old_commits_on_both_sides_of_a_merge(repo):
    add(repo, "root", OLD)
    assert look(repo)[1] == []
    git(repo, "checkout", "-b", "side")
    add(repo, "old-side", OLD)
    add(repo, "new-side")
    git(repo, "checkout", "main")
    add(repo, "old-main", OLD)
    git(repo, "merge", "side", "-m", "merge", at=NEW)

    assert look(repo)[1] == ["merge", "new-side"]


def test_after_a_mark_the_dates_do_not_matter(repo):
    mark = add(repo, "seen")
    add(repo, "backdated", OLD)

    commits, subjects = look(repo, mark)

    assert subjects == ["backdated"]
    assert look(repo, commits.tip)[1] == []


def test_a_rebase_repeats_nothing_and_loses_nothing(repo):
    root = add(repo, "root")
    mark = add(repo, "seen")
    git(repo, "reset", "--hard", root)
    add(repo, "slipped-under")
    git(repo, "cherry-pick", mark)
    add(repo, "new")

    commits, subjects = look(repo, mark)

    assert subjects == ["new", "slipped-under"]
    assert "rewritten" in commits.note


def test_the_mark_never_moves_back(repo):
    add(repo, "root")
    mark = add(repo, "seen")
    git(repo, "checkout", "HEAD~")

    commits, subjects = look(repo, mark)

    assert (commits.tip, subjects) == (mark, [])


def test_a_pruned_mark_falls_back_to_the_date(repo):
    add(repo, "old", OLD)
    add(repo, "new")

    commits, subjects = look(repo, "1" * 40)

    assert subjects == ["new"]
    assert "no longer" in commits.note


def test_an_empty_repository_has_no_commits(repo):
    empty, subjects = look(repo)

    assert (empty.tip, empty.count, subjects) == (None, 0, [])


def test_a_missing_branch_is_an_error_and_not_a_quiet_day(repo):
    add(repo, "a")

    with pytest.raises(RunFailed, match="no branch gone"):
        commits_since(Git(repo), tip_ref="gone", mark=None, since=SINCE)
