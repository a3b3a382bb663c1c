"""Finds a change's edits in other trees, whichever way they got there, and moves them to a newer base."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

from app.system.git import Git, GitFailed
from app.workspaces.repository import Repository
from app.workspaces.trees import (
    PATCH,
    Difference,
    differences,
    merged_file,
    merged_with_markers,
    patched,
    scratch_objects,
)

# A branch's history is searched for so many commits that touch so many of the files.
SEARCHED = 100
# Of a branch's own commits, so many are looked for in its base.
NEWEST_COMMITS = 30


class Presence(Enum):
    THERE = auto()
    ABSENT = auto()
    # The same lines hold something else.
    REWRITTEN = auto()


class Moved(NamedTuple):
    # Against the new base, less what that has already. It holds the markers of any conflicts.
    patch: bytes
    conflicts: list[str]


@dataclass(frozen=True)
class Edits:
    """All that differs between two trees or commits."""

    git: Git
    before: str
    after: str

    @classmethod
    def of(cls, git: Git, base: str, patch: bytes) -> Self:
        return cls(git, base, patched(git, base, patch) if patch else base)

    @cached_property
    def files(self) -> dict[str, Difference]:
        return differences(self.git, self.before, self.after)

    def moved_to(self, base: str) -> Moved:
        tree, conflicts = merged_with_markers(self.git, ours=base, ancestor=self.before, theirs=self.after)
        return Moved(self.git.raw(*PATCH, base, tree), conflicts)

    def presence_in(self, tree: str) -> Iterator[tuple[str, Presence]]:
        since = differences(self.git, self.before, tree)
        for path, (old, new) in self.files.items():
            now = since[path].after if path in since else old
            if now in (old, new):
                yield path, Presence.THERE if now == new else Presence.ABSENT
            elif result := merged_file(self.git, ours=now, ancestor=old, theirs=new):
                yield path, Presence.THERE if result == now else Presence.ABSENT
            else:
                yield path, Presence.REWRITTEN

    def are_all(self, presence: Presence, tree: str) -> bool:
        return all(found is presence for _, found in self.presence_in(tree))

    def were_taken(self, *, since: str, by: str) -> bool:
        """Returns whether a branch has held them all at some commit, even if it has since moved on."""
        paths = list(self.files)[:SEARCHED]
        commits = self.git("rev-list", "--first-parent", "--reverse", f"{since}..{by}", "--", *paths).split()
        return any(self.are_all(Presence.THERE, each) for each in (*commits[-1:], *commits[:-1][:SEARCHED]))


def moved_patch(
    repository: Repository,
    patch: bytes,
    old_base: str,
    new_base: str,
    *,
    earlier: Iterable[bytes | None] = (),
) -> Moved:
    """Of a patch that goes on from an `earlier` one which the new base has, only what it adds is moved."""
    with scratch_objects(repository) as git:
        versions = (Edits.of(git, old_base, each) for each in earlier if each)
        ancestor = next((each.after for each in versions if each.are_all(Presence.THERE, new_base)), old_base)
        return Edits(git, ancestor, patched(git, old_base, patch)).moved_to(new_base)


def moved_branch(repository: Repository, tip: str, new_base: str) -> Moved:
    with scratch_objects(repository) as git:
        return Edits(git, common_files(git, tip, new_base), tip).moved_to(new_base)


def has_other_work(repository: Repository, tip: str | None, base: str, patch: bytes) -> bool:
    """Returns whether a branch, if there is one, would bring `base` anything but exactly this patch."""
    return tip is not None and moved_branch(repository, tip, base).patch != patch


def common_files(git: Git, tip: str, base: str) -> str:
    """Returns the tree from which both have gone on. After a squash or a rebase, history does not tell."""
    if not (shared := git.ask("merge-base", tip, base)):
        raise GitFailed("The branch has no history in common with its base.", "Rename it, or delete it.")
    for commit in git("rev-list", "--first-parent", f"-{NEWEST_COMMITS}", f"{base}..{tip}").split():
        fork = git.ask("merge-base", commit, base) or shared
        if Edits(git, fork, commit).were_taken(since=shared, by=base):
            return merged_with_markers(git, ours=shared, ancestor=fork, theirs=commit)[0]
    return shared
