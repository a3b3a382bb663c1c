"""Brings a patch or a branch up to date with a newer base, without moving a branch or touching a checkout."""

from collections.abc import Iterable
from typing import NamedTuple

from app.system.git import Git, GitFailed
from app.workspaces.base import fetch, upstream_of
from app.workspaces.commits import committing
from app.workspaces.merging.presence import Edits, Presence
from app.workspaces.repository import Repository
from app.workspaces.trees import (
    PATCH,
    MergeConflict,
    Patch,
    count_lines,
    merged,
    merged_with_markers,
    patched,
    scratch_objects,
)

# Of a branch's own commits, so many are looked for in its base.
NEWEST_COMMITS = 30


class Moved(NamedTuple):
    # Against the new base, less what that has already. It holds the markers of any conflicts.
    patch: Patch
    conflicts: list[str]


def moved_patch(
    repository: Repository,
    patch: bytes,
    *,
    old_base: str,
    new_base: str,
    earlier: Iterable[bytes | None] = (),
) -> Moved:
    """Of a patch that goes on from an `earlier` one which the new base has, only what it adds is moved."""
    with scratch_objects(repository) as git:
        versions = (Edits.of(git, old_base, each) for each in earlier if each)
        ancestor = next((each.after for each in versions if each.are_all(Presence.THERE, new_base)), old_base)
        return _moved(git, new_base, ancestor=ancestor, theirs=patched(git, old_base, patch))


def moved_branch(repository: Repository, tip: str, *, new_base: str) -> Moved:
    with scratch_objects(repository) as git:
        return _moved(git, new_base, ancestor=_common_files(git, tip, new_base), theirs=tip)


def has_other_work(repository: Repository, tip: str | None, base: str, patch: bytes) -> bool:
    """Returns whether a branch, if there is one, would bring `base` anything but exactly this patch."""
    return tip is not None and moved_branch(repository, tip, new_base=base).patch.patch != patch


def tip_with_remote(repository: Repository, branch: str) -> str | None:
    """Returns a commit with all of a branch and of what others have pushed to it, or None if it has gone."""
    git = repository.git
    if not (tip := git.commit(f"refs/heads/{branch}")):
        return None
    upstream = upstream_of(repository, branch)
    if upstream and git.commit(f"refs/remotes/{upstream}") and (theirs := fetch(repository, upstream).commit):
        return _joined(repository, tip, theirs, branch=branch, other=str(upstream))
    return tip


def caught_up(repository: Repository, branch: str, base: str, *, base_branch: str) -> str:
    """Returns a commit with all of the branch, of its copy on the remote, and of `base`."""
    tip = tip_with_remote(repository, branch)
    return _joined(repository, tip, base, branch=branch, other=base_branch) if tip else base


def _moved(git: Git, base: str, *, ancestor: str, theirs: str) -> Moved:
    tree, conflicts = merged_with_markers(git, ours=base, ancestor=ancestor, theirs=theirs)
    return Moved(count_lines(git, base, tree, git.raw(*PATCH, base, tree)), conflicts)


def _joined(repository: Repository, ours: str, theirs: str, *, branch: str, other: str) -> str:
    if (shared := repository.git.ask("merge-base", ours, theirs)) in (ours, theirs):
        return theirs if shared == ours else ours
    try:
        with committing(repository) as committer:
            ancestor = _common_files(committer.git, ours, theirs)
            tree = merged(committer.git, ours=ours, ancestor=ancestor, theirs=theirs)
            commit = committer.commit(tree, (ours, theirs), f"Merge {other} into {branch}")
            return committer.hand_over(commit, having=(ours, theirs))
    except MergeConflict as conflict:
        raise GitFailed(
            f"The branch {branch} conflicts with {other}, and is left as it is. {conflict.cause}",
            f"Merge {other} into it by hand, or delete the branch to start again.",
        ) from None


def _common_files(git: Git, tip: str, base: str) -> str:
    """Returns the tree from which both have gone on. After a squash or a rebase, history does not tell."""
    if not (shared := git.ask("merge-base", tip, base)):
        raise GitFailed("The branch has no history in common with its base.", "Rename it, or delete it.")
    for commit in git("rev-list", "--first-parent", f"-{NEWEST_COMMITS}", f"{base}..{tip}").split():
        fork = git.ask("merge-base", commit, base) or shared
        if Edits(git, fork, commit).were_taken(since=shared, by=base):
            return merged_with_markers(git, ours=shared, ancestor=fork, theirs=commit)[0]
    return shared
