"""Reads, compares, edits and merges git trees, without touching any checkout or its index."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from app.core.limits import MIB, PATCH_BYTES
from app.system.git import Git, GitFailed
from app.workspaces.repository import Repository

DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
PATCH = (*DIFF, "--find-renames", "--patch", "--binary", "--full-index")
APPLY = ("apply", "--whitespace=nowarn", "--no-ignore-whitespace")
SUBMODULE_MODE = "160000"
TEXT_BYTES = 2 * MIB


class Entry(NamedTuple):
    mode: str
    id: str


class Difference(NamedTuple):
    # None on the side where the path is absent.
    before: Entry | None
    after: Entry | None


@dataclass(frozen=True)
class CommittedFiles:
    """The files of a commit or a tree, read as they are asked for."""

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
        content = b"" if size > TEXT_BYTES else self.git.raw("cat-file", "blob", f"{self.tree}:{path}")
        return content.decode(errors="replace")

    @cached_property
    def paths(self) -> dict[str, Entry]:
        lines = (
            line.partition("\t") for line in self.git.names("ls-tree", "-r", "-z", "--full-tree", self.tree)
        )
        return {path: Entry(*facts.split()[::2]) for facts, _, path in lines}

    def texts(self, paths: Collection[str]) -> Iterator[tuple[str, str]]:
        """Yields each of these files that exists, with its text."""
        alike = defaultdict[Entry, list[str]](list)
        for path in paths:
            if entry := self.paths.get(path):
                alike[entry].append(path)
        for entry, text in texts(self.git, alike) if alike else ():
            yield from ((path, text) for path in alike[entry])

    def _sizes(self, folder: str) -> dict[str, int]:
        """Returns each entry's size, or -1 for what is not a file."""
        if folder not in self._folders:
            command = ("ls-tree", "-z", "--long", "--full-tree", f"{self.tree}:{folder}")
            listing = "\0" not in folder and self.git.ask(*command)
            entries = (entry.partition("\t") for entry in (listing or "").split("\0")[:-1])
            self._folders[folder] = {
                name: int(size) if (size := facts.split()[3]).isdecimal() else -1
                for facts, _, name in entries
            }
        return self._folders[folder]


def differences(git: Git, before: str, after: str) -> dict[str, Difference]:
    words = git.names(*DIFF, "-z", before, after) if before != after else []
    found = {}
    for facts, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts.removeprefix(":").split()
        found[path] = Difference(_entry(old_mode, old_id), _entry(new_mode, new_id))
    return found


def sizes(git: Git, entries: Iterable[Entry]) -> dict[Entry, int]:
    """Returns each file's size in bytes. Submodules are left out."""
    blobs = [entry for entry in entries if entry.mode != SUBMODULE_MODE]
    listing = "".join(f"{entry.id}\n" for entry in blobs).encode()
    answers = git("cat-file", "--batch-check=%(objectsize)", stdin=listing).splitlines() if blobs else []
    return {entry: int(size) for entry, size in zip(blobs, answers, strict=True) if size.isdecimal()}


def texts(git: Git, entries: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    """Yields each file's text, one at a time. Those too large for a patch are left out."""
    wanted = {entry: size for entry, size in sizes(git, entries).items() if size <= PATCH_BYTES}
    with NamedTemporaryFile(prefix="dawnrun-texts-") as file:
        listing = "".join(f"{entry.id}\n" for entry in wanted).encode()
        git.write_to(Path(file.name), "cat-file", "--batch", stdin=listing)
        for entry, size in wanted.items():
            file.readline()
            yield entry, file.read(size + 1).decode(errors="replace")


def edited(git: Git, tree: str, entries: Mapping[str, Entry | None]) -> str:
    """Returns the tree with these paths set, or removed where the entry is None."""
    if not entries:
        return tree
    with temporary_index(git, tree) as git:
        set_in_index(git, entries, id_length=len(tree))
        return git("write-tree", "--missing-ok")


def with_text(git: Git, entry: Entry, text: str) -> Entry:
    """Returns a file like this one, with other content."""
    return Entry(entry.mode, git("hash-object", "-w", "--stdin", stdin=text.encode(errors="replace")))


def set_in_index(git: Git, entries: Mapping[str, Entry | None], *, id_length: int) -> None:
    absent = Entry("0", "0" * id_length)
    lines = (f"{' '.join(entry or absent)}\t{path}" for path, entry in entries.items())
    git.for_each(lines, "update-index", "--add", "--replace", "-z", "--index-info")


def patched(git: Git, tree: str, patch: bytes) -> str:
    """Returns the tree with a patch applied that was made against it."""
    with temporary_index(git, tree) as git:
        if patch:
            git(*APPLY, "--cached", stdin=patch)
        return git("write-tree", "--missing-ok")


def merged_file(
    git: Git, *, ours: Entry | None, ancestor: Entry | None, theirs: Entry | None, with_markers: bool = False
) -> Entry | None:
    """Returns None if the edits conflict, unless they may be marked, or if a side is missing or no file."""
    if not (ours and ancestor and theirs) or any(each.mode[:3] != "100" for each in (ours, ancestor, theirs)):
        return None
    with TemporaryDirectory(prefix="dawnrun-merge-") as folder:
        files = [Path(folder, name) for name in ("ours", "ancestor", "theirs")]
        for file, entry in zip(files, (ours, ancestor, theirs), strict=True):
            git.write_to(file, "cat-file", "blob", entry.id)
        labels = ("-L", "today's base", "-L", "earlier base", "-L", "the change")
        if git.ask("merge-file", *labels, *map(str, files)) is None and not with_markers:
            return None
        mode = ours.mode if theirs.mode == ancestor.mode else theirs.mode
        return Entry(mode, git("hash-object", "-w", "--no-filters", str(files[0])))


class MergeConflict(GitFailed):
    def __init__(self, paths: Iterable[str]) -> None:
        super().__init__(f"The same lines have changed in {', '.join(sorted(paths))}.", "Merge them by hand.")


def merged(git: Git, *, ours: str, ancestor: str, theirs: str) -> str:
    """Returns the tree `ours` with all that changed from `ancestor` to `theirs`."""
    tree, conflicts = merged_with_markers(git, ours=ours, ancestor=ancestor, theirs=theirs)
    if conflicts:
        raise MergeConflict(conflicts)
    return tree


def merged_with_markers(git: Git, *, ours: str, ancestor: str, theirs: str) -> tuple[str, list[str]]:
    """Returns the merged tree and the paths that conflict. One with no markers has their version."""
    our_edits = differences(git, ancestor, ours)
    entries, conflicts = {}, []
    for path, (before, after) in differences(git, ancestor, theirs).items():
        entries[path] = after
        if path in our_edits and (mine := our_edits[path].after) != after:
            merge = partial(merged_file, git, ours=mine, ancestor=before, theirs=after)
            if not (clean := merge()):
                conflicts.append(path)
            entries[path] = clean or merge(with_markers=True) or after
    tree = edited(git, ours, entries)
    # A file of theirs in the place of a folder of ours, or the reverse, has replaced it.
    return tree, [*conflicts, *differences(git, ours, tree).keys() - entries.keys()]


@contextmanager
def temporary_index(git: Git, tree: str | None = None) -> Iterator[Git]:
    with TemporaryDirectory(prefix="dawnrun-index-") as folder:
        git = git.using(GIT_INDEX_FILE=Path(folder, "index"))
        if tree:
            git("read-tree", tree)
        yield git


def with_own_objects(git: Git, store: Path, repository: Repository) -> Git:
    """Returns a git that writes its objects to `store`, and leaves nothing in the user's repository."""
    for name in ("info", "pack"):
        (store / name).mkdir(parents=True, exist_ok=True)
    (store / "info/alternates").write_bytes(bytes(repository.objects))
    return git.using(GIT_OBJECT_DIRECTORY=store)


@contextmanager
def scratch_objects(repository: Repository) -> Iterator[Git]:
    with TemporaryDirectory(prefix="dawnrun-objects-") as folder:
        yield with_own_objects(repository.git, Path(folder), repository)


def _entry(mode: str, object_id: str) -> Entry | None:
    return Entry(mode, object_id) if int(mode) else None
