"""Brings a branch up to date with its base, without moving it or touching a checkout."""

from app.workspaces.base import fetch, upstream_of
from app.workspaces.commits import committing
from app.workspaces.git import GitFailed
from app.workspaces.repository import Repository
from app.workspaces.trees import MergeConflict, merged


def caught_up(repository: Repository, branch: str, base: str, *, base_branch: str) -> str:
    """A commit with all of the branch, of its copy on the remote, and of `base`."""
    git = repository.git
    if not (tip := git.commit(f"refs/heads/{branch}")):
        return base
    # Once it is pushed others can add to it, and the next push must not be refused for that.
    upstream = upstream_of(repository, branch)
    if upstream and git.commit(f"refs/remotes/{upstream}") and (theirs := fetch(repository, upstream).commit):
        tip = _joined(repository, tip, theirs, branch=branch, other=str(upstream))
    return _joined(repository, tip, base, branch=branch, other=base_branch)


def _joined(repository: Repository, ours: str, theirs: str, *, branch: str, other: str) -> str:
    start_again = "delete the branch to start again"
    if not (shared := repository.git.ask("merge-base", ours, theirs)):
        raise GitFailed(
            f"The branch {branch} has no history in common with {other}.", f"Rename or {start_again}."
        )
    if shared in (ours, theirs):
        return theirs if shared == ours else ours
    try:
        with committing(repository) as committer:
            tree = merged(committer.git, ours=ours, ancestor=shared, theirs=theirs)
            commit = committer.commit(tree, (ours, theirs), f"Merge {other} into {branch}")
            return committer.hand_over(commit, having=(ours, theirs))
    except MergeConflict as conflict:
        raise GitFailed(
            f"The branch {branch} conflicts with {other}, and is left as it is. {conflict.cause}",
            f"Merge {other} into it by hand, or {start_again}.",
        ) from None
