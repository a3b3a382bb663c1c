"""Brings a run's change into the user's checkout: as edits to its files, or as a commit on its branch."""

import os
from collections.abc import Collection
from typing import NamedTuple

from app.core.diffs.listing import shown_path
from app.core.problems import Conflict, Invalid
from app.core.runs.warnings import listed
from app.system.git import Git, GitFailed
from app.workspaces.files import is_file_in
from app.workspaces.merging import Edits, Presence
from app.workspaces.repository import Repository
from app.workspaces.trees import (
    APPLY,
    PATCH,
    differences,
    edited,
    merged,
    patched,
    scratch_objects,
    temporary_index,
)

_ONLY_FORWARD = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")


class Outcome(NamedTuple):
    # What has been applied in all, as a patch against the base.
    applied: bytes
    # The paths that are still to be applied.
    left: set[str]
    # Whether the checkout had these edits already, so that no file was written.
    was_there: bool
    # The files in which the user has rewritten what was applied earlier.
    rewritten: list[str]


def apply_patch(
    repository: Repository, base: str, patch: bytes, applied: bytes = b"", paths: list[str] | None = None
) -> Outcome:
    """Merges a patch against `base` into the checkout, all of it or none. The index stays as it is.

    `applied` is the part that an earlier call applied, and `paths` limits this one to some files.
    """
    with scratch_objects(repository) as git:
        try:
            earlier = Edits.of(git, base, applied)
            found = dict(earlier.presence_in(as_they_are(git, base, earlier.files)))
            # What the user has undone counts as never applied.
            undone = {path: earlier.files[path].before for path in found if found[path] is Presence.ABSENT}
            before = edited(git, earlier.after, undone)
            edits = differences(git, before, patched(git, base, patch))
            shown = {shown_path(path): path for path in edits}
            if unknown := set(paths or ()) - shown.keys():
                raise Invalid(f"{min(unknown)} is not among the files left to apply.", field="paths")
            chosen = {shown[name]: edits[shown[name]].after for name in (shown if paths is None else paths)}
            after, now = edited(git, before, chosen), as_they_are(git, before, chosen)
            result = merged(git, ours=now, ancestor=before, theirs=after)
            _require_room(git, now, result)
            if result != now:
                git(*APPLY, stdin=git.raw(*PATCH, now, result))
        except GitFailed as failure:
            raise _conflict(failure.cause) from None
        rewritten = [shown_path(path) for path in found if found[path] is Presence.REWRITTEN]
        left = set(map(shown_path, edits.keys() - chosen.keys()))
        return Outcome(git.raw(*PATCH, base, after), left, result == now, rewritten)


def as_they_are(git: Git, tree: str, paths: Collection[str]) -> str:
    """Returns the tree with the checkout's own version of these paths. No other file is read."""
    present = {path for path in paths if is_file_in(git.folder, path)}
    submodules = {path for path in paths if (git.folder / path / ".git").exists()}
    with temporary_index(git, tree) as git:
        git.for_each(set(paths) - present - submodules, "update-index", "--force-remove", "-z", "--stdin")
        git.for_each(present, "update-index", "--add", "--replace", "-z", "--stdin")
        return git("write-tree", "--missing-ok")


def _require_room(git: Git, before: str, after: str) -> None:
    """Refuses a file that cannot be written, which `git apply` would find only when it is half way."""
    words = git.names("diff-tree", "-r", "-z", "--name-status", before, after)
    statuses = {git.folder / name: status for status, name in zip(words[::2], words[1::2], strict=True)}
    leaving = {path for path, status in statuses.items() if status == "D"}
    for path, status in statuses.items():
        holder = next(up for up in path.parents if os.path.lexists(up) and up not in leaving)
        if not (holder.is_dir() and os.access(holder, os.W_OK)):
            raise _conflict(f"{holder} is not a folder that can be written.")
        inside = path.rglob("*") if status == "A" and path.is_dir() else ()
        if any(file not in leaving and not file.is_dir() for file in inside):
            raise _conflict(f"The folder {path} is where a new file would go.")


def _conflict(cause: str) -> Conflict:
    return Conflict(
        f"The changes do not fit the workspace as it is now, so nothing was applied. {cause} "
        "Keep them as a branch and merge that, or download the patch."
    )


def tip_to_build_on(repository: Repository, branch: str, fetched: str) -> str:
    """Returns the fetched commit if the local branch can move forward to it, and otherwise that one's tip."""
    if not (local := repository.tip(branch)):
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
        dirty = differences(git, "HEAD", files).keys()
        in_the_way = dirty & differences(git, commit, files).keys()
    git = checkout.git
    # Until they are staged, git takes the files that Apply has written for edits in its way.
    applied = dirty - in_the_way - set(git.names("diff-index", "--cached", "-z", "--name-only", "HEAD"))
    git.for_each(applied, "update-index", "--add", "--remove", "-z", "--stdin")
    try:
        git("merge", *_ONLY_FORWARD, commit)
    except GitFailed as failure:
        git.for_each(applied, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
        cause = f"You have uncommitted edits in {listed(sorted(in_the_way))}. Commit or stash them first."
        raise Conflict(f"Nothing was merged. {cause if in_the_way else failure}") from None
