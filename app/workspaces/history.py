"""Finds the commits that a run has not seen yet, and fetches what a partial clone lacks of them."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from app.system.git import Git, GitFailed
from app.workspaces.repository import Repository, is_true

# Selects nothing, and unlike a bare `git log` it succeeds before the first commit.
NO_COMMITS = "--max-count=0 --all"
MOST_OBJECTS = 20_000
AT_ONCE = 2_000
FIX = "`git log -p` and `git blame` may fail on older commits. `git fetch --refetch --no-filter` ends that."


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


def fetch_missing_files(repository: Repository, commit_range: str) -> str | None:
    """Fetches both sides of each change in the range, which git cannot do on demand inside a sandbox.

    Returns a note on what may still be missing.
    """
    config = repository.config
    promisors = (each for each in repository.remotes if is_true(config.get(f"remote.{each}.promisor")))
    if not (remote := next(promisors, None)):
        return None
    try:
        missing = _missing_objects(repository, commit_range.split())
        fetching = repository.git.using("fetch.negotiationAlgorithm=noop")
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--", remote)
        with repository.fetching():
            for start in range(0, min(len(missing), MOST_OBJECTS), AT_ONCE):
                fetching.online("fetch", *options, *missing[start : start + AT_ONCE])
    except GitFailed as failure:
        return f"This is a partial clone, and its missing files could not be fetched. {failure.cause} {FIX}"
    return f"This is a partial clone, and the sandbox keeps git from fetching more of it. {FIX}"


def _missing_objects(repository: Repository, revisions: list[str]) -> list[str]:
    git = repository.git
    if not (commits := git("rev-list", *revisions, "--") if revisions else ""):
        return []
    # This needs only trees, which a treeless clone fetches as it goes.
    options = ("--stdin", "-r", "-m", "--root", "--raw", "--no-renames", "--no-abbrev", "--no-commit-id")
    changes = git("diff-tree", *options, stdin=f"{commits}\n".encode())
    wanted = {blob for pair in re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+) ", changes) for blob in pair}
    # Unlike any question about one object, this lists what is missing without fetching it.
    ends = git("rev-list", "--parents", *revisions, "--").split()
    listing = git(
        "rev-list", "--objects", "--missing=print", "--no-walk", "--stdin", stdin="\n".join(ends).encode()
    )
    return [line[1:] for line in listing.splitlines() if line.startswith("?") and line[1:] in wanted]
