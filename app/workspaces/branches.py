"""Keeps a run's change as a branch, and pushes it."""

import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from app.core.problems import Conflict, Unavailable
from app.core.runs.steps import says_remote_is_away
from app.core.text.formatting import counted
from app.system.git import GitFailed
from app.workspaces.base import Upstream, fetch, upstream_of
from app.workspaces.commits import committing
from app.workspaces.repository import Repository
from app.workspaces.trees import MergeConflict, merged, patched

BRANCH_CHARACTERS = 100


class Stage(NamedTuple):
    """A change as it was on its way, which gets a commit of its own."""

    patch: bytes
    message: str


def commit_to(
    repository: Repository,
    branch: str,
    base: str,
    patch: bytes,
    *,
    kept: bytes = b"",
    git_dirs: Sequence[Path],
    message: str,
    stages: Sequence[Stage] = (),
) -> None:
    """Commits to a branch what the patch has beyond the one that was `kept` there, unless it has that.

    A missing branch is made at the base. Commits made in `git_dirs` are kept if they hold only the change.
    """
    git, ref = repository.git, f"refs/heads/{branch}"
    if folder := repository.checkout_of(branch):
        raise Conflict(f"The branch {branch} is checked out in {folder}. Switch away from it, or use Apply.")
    if not (tip := git.commit(ref)) or git.is_ancestor(tip, base):
        git("update-ref", ref, commit_on_base(repository, base, patch, git_dirs, message, stages), tip or "")
        return
    with committing(repository) as committer:
        ancestor, theirs = (patched(committer.git, base, each) for each in (kept, patch))
        try:
            tree = merged(committer.git, ours=tip, ancestor=ancestor, theirs=theirs)
        except MergeConflict as conflict:
            raise Conflict(
                f"The branch {branch} has other work by now. {conflict.cause} Download the patch instead."
            ) from None
        git("update-ref", ref, committer.hand_over(committer.on_top(tip, tree, message), having=[tip]), tip)


def fast_forward(repository: Repository, branch: str, commit: str) -> None:
    """Moves a branch to a later commit, unless it has gone, has other work or is checked out."""
    git, ref = repository.git, f"refs/heads/{branch}"
    tip = git.commit(ref)
    if tip and tip != commit and git.is_ancestor(tip, commit) and not repository.checkout_of(branch):
        git.ask("update-ref", ref, commit, tip)


def commit_on_both(repository: Repository, *parents: str, base: str, patch: bytes, message: str) -> str:
    """Returns a commit with the history of two others, and as its files the patched base."""
    with committing(repository) as committer:
        tree, latest = (
            patched(committer.git, base, patch),
            repository.git("merge-base", "--independent", *parents),
        )
        if latest in parents:
            commit = committer.on_top(latest, tree, message)
        else:
            commit = committer.commit(tree, parents, message)
        return committer.hand_over(commit, having=parents)


def published_base(repository: Repository, base_branch: str, base: str) -> Upstream:
    """Returns the remote branch for a pull request to be against. It must have the run's base."""
    if not (upstream := upstream_of(repository, base_branch)):
        raise Conflict(f"{repository.top} has no remote to push to. Add one named origin.")
    fetched = fetch(repository, upstream)
    if fetched.commit and not (unpushed := repository.git.count(f"{fetched.commit}..{base}")):
        return upstream
    if fetched.failure and says_remote_is_away(fetched.failure):
        raise Unavailable(f"{fetched.failure} Check the network, then try again.")
    if fetched.failure:
        raise Conflict(f"{fetched.failure} Check that git can sign in to the remote without a prompt.")
    cause = (
        f"The run began on {counted(unpushed, 'commit')} of {base_branch} that {upstream} lacks, "
        "and a pull request would publish them"
        if fetched.commit
        else f"There is no {upstream} for a pull request to be against"
    )
    raise Conflict(f"{cause}. Nothing was pushed. Push {base_branch} first, or keep the change as a branch.")


def push(repository: Repository, remote: str, branch: str, *options: str, to: str = "") -> str:
    """Pushes a branch with these push options, never by force, and returns the remote's reply."""
    flags = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
    git, ref = repository.git, f"refs/heads/{branch}"
    # Git LFS leaves this to a hook, and hooks are off.
    if git.ask("config", "filter.lfs.clean") and any(repository.common_dir.glob("lfs/objects/*")):
        git.online("lfs", "push", "--", remote, ref)
    given = (f"--push-option={option}" for option in options)
    try:
        reply = git.online("push", *flags, *given, "--", remote, f"{ref}:{to or ref}")
    except GitFailed as failure:
        if "[rejected]" in failure.cause:
            raise Unavailable(f"Someone else has just pushed to {branch}.") from None
        raise
    # Git does this itself, except in a clone of a single branch.
    git("update-ref", f"refs/remotes/{remote}/{branch}", ref)
    return reply


def commit_on_base(
    repository: Repository,
    base: str,
    patch: bytes,
    git_dirs: Sequence[Path],
    message: str,
    stages: Sequence[Stage] = (),
) -> str:
    """Returns a commit of the patch, after those of its stages or else any that were made in `git_dirs`."""
    with committing(repository) as committer:
        tree = patched(committer.git, base, patch)
        head = base if stages else committer.made_in(git_dirs, base, tree)
        for stage in stages:
            head = committer.on_top(head, patched(committer.git, base, stage.patch), stage.message)
        return committer.hand_over(committer.on_top(head, tree, message), having=[base])


def free_name(repository: Repository, wanted: str, reserved: Collection[str] = ()) -> str:
    parts = (re.sub(r"[^\w-]+", "-", part).strip("-") for part in wanted[:BRANCH_CHARACTERS].split("/"))
    name = "/".join(filter(None, parts)) or "dawnrun"
    # Branches are files: `a` and `a/b` exclude each other, and on macOS so do `a` and `A`.
    taken = [each.casefold() for each in ("head", *repository.tips(), *reserved)]
    if any(name.casefold().startswith(f"{branch}/") for branch in taken):
        name = name.replace("/", "-")
    numbered = (f"{name}-{number}" for number in itertools.count(2))
    return next(
        candidate
        for candidate in itertools.chain([name], numbered)
        if not any(f"{branch}/".startswith(f"{candidate.casefold()}/") for branch in taken)
    )
