"""Moves the user's base branch forward to a new commit, and its checkout along with it."""

from app.core.problems import Conflict
from app.workspaces.git import Git, GitFailed
from app.workspaces.merging.applying import as_they_are
from app.workspaces.repository import Repository
from app.workspaces.trees import differences, scratch_objects


def tip_to_build_on(repository: Repository, branch: str, fetched: str) -> str:
    """Returns the fetched commit if the local branch can move forward to it, and otherwise that one's tip."""
    if not (local := repository.git.commit(f"refs/heads/{branch}")):
        raise Conflict(
            f"{repository.top} has no local branch {branch}. Make it, or keep the change as a branch."
        )
    return fetched if repository.git.is_ancestor(local, fetched) else local


def advance(repository: Repository, branch: str, commit: str) -> None:
    """Does all or nothing, and leaves the user's other edits as they are."""
    git, folder = repository.git, repository.checkout_of(branch)
    if not git.is_ancestor(f"refs/heads/{branch}", commit):
        raise Conflict(f"{branch} has just moved, so nothing was merged. Try again.")
    try:
        if folder:
            _advance_checkout(Repository.at(folder), commit)
        else:
            # Unlike update-ref, this refuses a branch that is being rebased or bisected.
            git("branch", "--force", "--no-track", "--", branch, commit)
    except GitFailed as failure:
        raise Conflict(
            f"Nothing was merged. {failure.cause} Commit or stash those edits, or finish what git has begun."
        ) from None


def _advance_checkout(checkout: Repository, commit: str) -> None:
    git, applied = checkout.git, _already_written(checkout, commit)
    git.for_each(applied, "update-index", "--add", "--remove", "-z", "--stdin")
    try:
        git("merge", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", commit)
    except GitFailed:
        git.for_each(applied, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
        raise


def _already_written(checkout: Repository, commit: str) -> set[str]:
    """Returns the unstaged files that Apply has written, which git would take for edits in its way."""
    with scratch_objects(checkout) as git:
        paths = differences(git, "HEAD", commit).keys() - _staged(git)
        return paths - differences(git, commit, as_they_are(git, commit, paths)).keys()


def _staged(git: Git) -> list[str]:
    return git.names("diff-index", "--cached", "-z", "--name-only", "HEAD")
