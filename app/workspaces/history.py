"""The commits that a run has not seen yet."""

from dataclasses import dataclass, replace
from datetime import datetime

from app.system.git import Git, GitFailed

# Selects nothing, and unlike a bare `git log` it succeeds before the first commit.
NO_COMMITS = "--max-count=0 --all"


@dataclass(frozen=True)
class Commits:
    # The next run's mark, should this one succeed.
    tip: str | None
    # Arguments for `git log`, to be split on spaces.
    range: str
    count: int
    note: str | None = None


def commits_since(git: Git, *, tip_ref: str = "HEAD", mark: str | None, since: datetime) -> Commits:
    """Returns the commits after `mark`, or with no usable mark those committed since `since`."""
    if not (tip := git.commit(tip_ref)):
        if tip_ref != "HEAD" and git.commit("HEAD"):
            raise GitFailed(
                f"{git.folder} has no branch {tip_ref}.", "Edit the automation and choose another."
            )
        return Commits(None, NO_COMMITS, 0, "The repository has no commits yet.")
    if not mark:
        return _after_time(git, tip, since)
    if mark == tip:
        return Commits(tip, f"{tip}..{tip}", 0)
    if seen := git.commit(mark):
        return _after_mark(git, tip, seen)
    note = f"The last commit seen, {mark[:7]}, is no longer in the repository, so the range goes by date."
    return replace(_after_time(git, tip, since), note=note)


def _after_mark(git: Git, tip: str, mark: str) -> Commits:
    shared = git.ask("merge-base", mark, tip)
    if shared == mark:
        return _counted(git, tip, f"{mark}..{tip}")
    if shared == tip:
        # Moving the mark back would report these commits again when the branch catches up.
        return Commits(mark, f"{mark}..{tip}", 0, f"The branch is behind the last commit seen, {mark[:7]}.")
    note = "The history was rewritten or the branch changed. Copies of commits already seen are left out."
    return replace(_counted(git, tip, f"--cherry-pick --right-only {mark}...{tip}"), note=note)


def _after_time(git: Git, tip: str, since: datetime) -> Commits:
    listing = git("rev-list", "--parents", f"--max-age={max(0, int(since.timestamp()))}", tip, "--")
    recent = {commit: parents for commit, *parents in map(str.split, listing.splitlines())}
    if not recent:
        return Commits(tip, f"{tip}..{tip}", 0)
    older = sorted({parent for parents in recent.values() for parent in parents} - recent.keys())
    if len(older) == 1:
        return _counted(git, tip, f"{older[0]}..{tip}")
    return _counted(git, tip, " ".join([tip, *(f"^{commit}" for commit in older)]))


def _counted(git: Git, tip: str, revisions: str) -> Commits:
    return Commits(tip, revisions, git.count(*revisions.split()))
