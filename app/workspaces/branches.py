"""Makes the commits of a kept change, signed as the user's are, and keeps them on a branch."""

import itertools
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from app.core.problems import Conflict
from app.system.cancellation import give_up_after
from app.system.git import Git, GitFailed
from app.system.sandbox.availability import offline_and_read_only
from app.workspaces.base import fetch, upstream_of
from app.workspaces.merging import common_files
from app.workspaces.repository import Repository, required_filters
from app.workspaces.trees import DIFF, MergeConflict, differences, merged, patched, scratch_objects

IDENTITY = {"user.name": "Dawnrun", "user.email": "dawnrun@localhost"}
SIGNING_SECONDS = 5.0
BRANCH_CHARACTERS = 100


@dataclass(frozen=True)
class Committer:
    """Works in a store of its own, so that the repository gets only what `hand_over` is given."""

    repository: Repository
    git: Git

    @cached_property
    def can_sign(self) -> bool:
        """Whether the user signs their commits, and git can do that with nobody there."""
        with suppress(TimeoutError), give_up_after(SIGNING_SECONDS):
            trial = ("commit-tree", "--gpg-sign", "-m", "Trial")
            return self.repository.signs_commits and self.git.ask(*trial, self.git("mktree")) is not None
        return False

    def commit(self, tree: str, parents: Sequence[str], message: str, **author: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        options.append("--gpg-sign" if self.can_sign else "--no-gpg-sign")
        text = f"{message.strip()}\n".encode(errors="replace")
        return self.git.using(**author)("commit-tree", *options, tree, stdin=text)

    def on_top(self, parent: str, tree: str, message: str) -> str:
        """Returns a commit with these files, which is `parent` itself if that has them."""
        return self.commit(tree, [parent], message) if differences(self.git, parent, tree) else parent

    def made_in(self, git_dirs: Sequence[Path], base: str, tree: str) -> str:
        """Returns the last of the commits made in a worktree, or `base` if they hold more than the change."""
        heads = (self._fetch_head(git_dir) for git_dir in git_dirs)
        head = next((each for each in heads if each not in (None, base)), None)
        return self._signed(base, head) if head and self._holds_only(base, head, tree) else base

    def hand_over(self, commit: str, *, having: Sequence[str]) -> str:
        """Copies a commit into the repository, which has the commits `having` already. Returns it."""
        wanted = "".join(f"{each}\n" for each in (commit, "--not", *having)).encode()
        pack = self.git.raw("pack-objects", "--quiet", "--revs", "--stdout", stdin=wanted)
        self.repository.git("unpack-objects", "-q", stdin=pack)
        return commit

    def _fetch_head(self, git_dir: Path) -> str | None:
        """Takes a run's commits as from a stranger: confined, and with each object verified."""
        reading = [git_dir, *self.repository.borrowed_folders()]
        serving = shlex.join(offline_and_read_only(["git", "upload-pack"], reading=reading))
        git = self.git.using("protocol.version=0", "fetch.fsckObjects=true", "fetch.unpackLimit=1000000")
        said = git.ask("fetch-pack", "--no-progress", f"--upload-pack={serving}", str(git_dir), "HEAD")
        return git.commit(said.split()[-2]) if said else None

    def _holds_only(self, base: str, head: str, tree: str) -> bool:
        """Returns False if commits hold what setup made, a left-out file or the user's unpushed work."""
        git = self.git
        unknown_to_the_user = git.count(head, "--not", base, "--branches", "--remotes", "--tags")
        if not git.is_ancestor(base, head) or unknown_to_the_user != git.count(f"{base}..{head}"):
            return False
        commits = git.raw("rev-list", f"{base}..{head}")
        touched = set(git.names(*DIFF, "-m", "-z", "--name-only", "--no-commit-id", "--stdin", stdin=commits))
        # The agent may have committed such a file without its filter, and so in clear.
        filters = set(git.for_each(touched, "check-attr", "-z", "--stdin", "filter")[2::3])
        is_filtered = filters & (required_filters(self.repository.config) | {"lfs"})
        return touched <= differences(git, base, tree).keys() and not is_filtered

    def _signed(self, base: str, head: str) -> str:
        """Makes the commits again with a signature, which the sandbox kept their author from making."""
        if not self.can_sign:
            return head
        copies: dict[str, str] = {}
        for commit in self.git("rev-list", "--reverse", "--topo-order", f"{base}..{head}").split():
            facts = self.git("log", "-1", "--no-show-signature", "--format=%T%n%P%n%an%n%ae%n%aI%n%B", commit)
            tree, parents, name, email, date, message = facts.split("\n", 5)
            author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
            copies[commit] = self.commit(tree, [copies.get(p, p) for p in parents.split()], message, **author)
        return copies[head]


@contextmanager
def committing(repository: Repository) -> Iterator[Committer]:
    identity = (f"{key}={value}" for key, value in IDENTITY.items() if not repository.config.get(key))
    with scratch_objects(repository) as git:
        yield Committer(repository, git.using(*identity))


def lacks_a_signature(repository: Repository, revision: str) -> bool:
    """Returns whether the user signs their commits, and this one is not signed."""
    if not repository.signs_commits:
        return False
    return "\ngpgsig" not in repository.git("cat-file", "commit", revision).partition("\n\n")[0]


class Stage(NamedTuple):
    """A change as it was at some point, which gets a commit of its own. The last is the whole change."""

    patch: bytes
    message: str


def commit_to(
    repository: Repository,
    branch: str,
    base: str,
    stages: list[Stage],
    git_dirs: Sequence[Path],
    kept: bytes | None = None,
) -> None:
    """Commits to a branch what a change has beyond the patch that was `kept` there, unless it has that.

    A missing branch is made at the base. Commits made in `git_dirs` are kept if they hold only the change.
    """
    git, ref = repository.git, f"refs/heads/{branch}"
    if folder := repository.checkout_of(branch):
        raise Conflict(f"The branch {branch} is checked out in {folder}. Switch away from it, or use Apply.")
    if not (tip := git.commit(ref)) or git.is_ancestor(tip, base):
        git("update-ref", ref, commit_on_base(repository, base, stages, git_dirs), tip or "")
        return
    patch, message = stages[-1]
    with committing(repository) as committer:
        ancestor, theirs = (patched(committer.git, base, each) for each in (kept or b"", patch))
        try:
            tree = merged(committer.git, ours=tip, ancestor=ancestor, theirs=theirs)
        except MergeConflict as conflict:
            raise Conflict(
                f"The branch {branch} has other work by now. {conflict.cause} Download the patch instead."
            ) from None
        git("update-ref", ref, committer.hand_over(committer.on_top(tip, tree, message), having=[tip]), tip)


def move(repository: Repository, branch: str, commit: str, *, replacing: str) -> None:
    """Moves a branch to a commit, unless it has gone, is checked out, or has work that `replacing` lacks."""
    tip, git = repository.tip(branch), repository.git
    if tip and tip != commit and git.is_ancestor(tip, replacing) and not repository.checkout_of(branch):
        git.ask("update-ref", f"refs/heads/{branch}", commit, tip)


def commit_on_base(
    repository: Repository, base: str, stages: list[Stage], git_dirs: Sequence[Path] = ()
) -> str:
    """Returns the last of the stages' commits. A lone one comes after any that were made in `git_dirs`."""
    with committing(repository) as committer:
        trees = [patched(committer.git, base, stage.patch) for stage in stages]
        head = base if len(trees) > 1 else committer.made_in(git_dirs, base, trees[0])
        for tree, stage in zip(trees, stages, strict=True):
            head = committer.on_top(head, tree, stage.message)
        return committer.hand_over(head, having=[base])


def commit_on_both(repository: Repository, base: str, stage: Stage, parents: tuple[str, str]) -> str:
    """Returns a commit with the history of two others, and as its files the patched base."""
    latest = repository.git("merge-base", "--independent", *parents)
    with committing(repository) as committer:
        tree = patched(committer.git, base, stage.patch)
        if latest in parents:
            commit = committer.on_top(latest, tree, stage.message)
        else:
            commit = committer.commit(tree, parents, stage.message)
        return committer.hand_over(commit, having=parents)


def tip_with_remote(repository: Repository, branch: str) -> str | None:
    """Returns a commit with all of a branch and of what others have pushed to it, or None if it has gone."""
    if not (tip := repository.tip(branch)):
        return None
    upstream, git = upstream_of(repository, branch), repository.git
    if upstream and git.commit(f"refs/remotes/{upstream}") and (theirs := fetch(repository, upstream).commit):
        return joined(repository, tip, theirs, branch=branch, other=str(upstream))
    return tip


def joined(repository: Repository, ours: str, theirs: str, *, branch: str, other: str) -> str:
    """Returns a commit with all of two others, which are those of `branch` and of `other`."""
    if (shared := repository.git.ask("merge-base", ours, theirs)) in (ours, theirs):
        return theirs if shared == ours else ours
    try:
        with committing(repository) as committer:
            ancestor = common_files(committer.git, ours, theirs)
            tree = merged(committer.git, ours=ours, ancestor=ancestor, theirs=theirs)
            commit = committer.commit(tree, (ours, theirs), f"Merge {other} into {branch}")
            return committer.hand_over(commit, having=(ours, theirs))
    except MergeConflict as conflict:
        raise GitFailed(
            f"The branch {branch} conflicts with {other}, and is left as it is. {conflict.cause}",
            f"Merge {other} into it by hand, or delete the branch to start again.",
        ) from None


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
