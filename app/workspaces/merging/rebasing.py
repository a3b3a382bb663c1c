"""Moves a patch from the commit that it was made against to another."""

from app.workspaces.repository import Repository
from app.workspaces.trees import PATCH, Patch, count_lines, merged, patched, scratch_objects


def rebased(repository: Repository, patch: bytes, *, old_base: str, new_base: str) -> Patch:
    """The same edits against `new_base`, less those that it has. A conflict raises MergeConflict."""
    if not patch:
        return Patch()
    with scratch_objects(repository) as git:
        tree = merged(git, ours=new_base, ancestor=old_base, theirs=patched(git, old_base, patch))
        return count_lines(git, new_base, tree, git.raw(*PATCH, new_base, tree))
