"""Tells whether a tree, or the history of a branch, holds some edits, whichever way they got there."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import Self

from app.system.git import Git
from app.workspaces.trees import Difference, differences, merged_file, patched

# A branch's history is searched for so many commits that touch so many of the files.
SEARCHED = 100


class Presence(Enum):
    THERE = auto()
    ABSENT = auto()
    # The same lines hold something else.
    REWRITTEN = auto()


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
        paths = islice(self.files, SEARCHED)
        commits = self.git("rev-list", "--first-parent", "--reverse", f"{since}..{by}", "--", *paths).split()
        return any(self.are_all(Presence.THERE, each) for each in (*commits[-1:], *commits[:-1][:SEARCHED]))
