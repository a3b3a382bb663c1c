"""Moves the user's base branch forward to a new commit, and its checkout along with it."""

from app.core.problems import Conflict
from app.core.runs.warnings import listed
from app.system.git import GitFailed
from app.workspaces.merging.applying import as_they_are
from app.workspaces.repository import Repository
from app.workspaces.trees import differences, scratch_objects

_ONLY_FORWARD = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")


def tip_to_build_on(repository: Repository, branch: str, fetched: str) -> str:
    """Returns the fetched commit if the local branch can move forward to it, and otherwise that one's tip."""
    if not (local := repository.git.commit(f"refs/heads/{branch}")):
        raise Conflict(
            f"{repository.top} has no local branch {branch}. Make it, or keep the change as a branch."
        )
    return fetched if repository.git.is_ancestor(local, fetched) else local


def advance(repository: Repository, branch: str, commit: str) -> None:
    """Moves a branch forward, or else changes nothing. The user's other edits stay as they are."""
    if not repository.git.is_ancestor(f"refs/heads/{branch}", commit):
        raise Conflict(f"{branch} has just moved, so nothing was merged. Try again.")
    if folder := repository.checkout_of(branch):
        _advance_checkout(Repository.at(folder), commit)
    else:
        # Unlike update-ref, this refuses a branch that is being rebased or bisected.
        repository.git("branch", "--force", "--no-track", "--", branch, commit)


def _advance_checkout(checkout: Repository, commit: str) -> None:
    with scratch_objects(checkout) as git:
        files = as_they_are(git, "HEAD", differences(git, "HEAD", commit))
        edited = differences(git, "HEAD", files).keys()
        in_the_way = edited & differences(git, commit, files).keys()
    git = checkout.git
    # Until they are staged, git takes the files that Apply has written for edits in its way.
    applied = edited - in_the_way - set(git.names("diff-index", "--cached", "-z", "--name-only", "HEAD"))
    git.for_each(applied, "update-index", "--add", "--remove", "-z", "--stdin")
    try:
        git("merge", *_ONLY_FORWARD, commit)
    except GitFailed as failure:
        git.for_each(applied, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
        cause = f"You have uncommitted edits in {listed(sorted(in_the_way))}. Commit or stash them first."
        raise Conflict(f"Nothing was merged. {cause if in_the_way else failure}") from None
