"""Reads the files of a commit or a tree without checking them out."""

from collections.abc import Collection
from dataclasses import dataclass, field

from app.core.limits import MIB
from app.system.git import Git

TEXT_BYTES = 2 * MIB


@dataclass(frozen=True)
class CommittedFiles:
    git: Git
    tree: str
    _folders: dict[str, dict[str, int]] = field(default_factory=dict)

    def names(self, folder: str) -> Collection[str]:
        return self._sizes(folder).keys()

    def text(self, path: str) -> str | None:
        """Returns a file's text: None if there is no such file, and empty for a very large one."""
        folder, _, name = path.rpartition("/")
        if (size := self._sizes(folder).get(name, -1)) < 0:
            return None
        return (
            ""
            if size > TEXT_BYTES
            else self.git.raw("cat-file", "blob", f"{self.tree}:{path}").decode(errors="replace")
        )

    def _sizes(self, folder: str) -> dict[str, int]:
        """Returns each entry's size, or -1 for what is not a file."""
        if folder not in self._folders:
            listing = "\0" not in folder and self.git.ask(
                "ls-tree", "-z", "--long", "--full-tree", f"{self.tree}:{folder}"
            )
            entries = (entry.partition("\t") for entry in (listing or "").split("\0")[:-1])
            self._folders[folder] = {
                name: int(size) if (size := facts.split()[3]).isdecimal() else -1
                for facts, _, name in entries
            }
        return self._folders[folder]
