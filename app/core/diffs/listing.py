"""Lists the files of a git patch, without reading their lines one by one."""

import fnmatch
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from itertools import pairwise

from pathspec import GitIgnoreSpec

from app.core.projects.artifacts import Artifact, artifact_of

# A file's own lines all have a prefix, so none of them can pass for one of these.
_SECTION = re.compile(rb"^diff --git ", re.MULTILINE)
_BODY = re.compile(rb"^(?:@@ |GIT binary patch$|Binary files )", re.MULTILINE)
_FACT = re.compile(rb"^(new file mode|deleted file mode|new mode|rename from|rename to) (.*)", re.MULTILINE)
_AROUND_EDITS = re.compile(rb"^(?: |@@ |index ).*\n", re.MULTILINE)
_MODES = {b"100755": "executable", b"120000": "link", b"160000": "submodule"}
GENERATED_NAMES = (
    "*.lock *.lockb *.lockfile *.lock.hcl *.lock.json *-lock.json *-lock.yaml npm-shrinkwrap.json "
    "pylock*.toml go.sum go.work.sum Package.resolved .pnp.* "
    "*.min.js *.min.css *.js.map *.css.map *_pb2.py *_pb2.pyi *_pb2_grpc.py *.pb.go *.pb.cc *.pb.h "
    "*.g.dart *.Designer.cs *.generated.*"
)
_GENERATED_NAME = re.compile("|".join(map(fnmatch.translate, GENERATED_NAMES.split())))
_ATTRIBUTE = re.compile(r"^([^#\s]\S*)[ \t].*?(?<!\S)([-!]?)linguist-generated(=false)?", re.MULTILINE)
# A comment in the first lines of a diff that starts at the top of the file.
_SAYS_GENERATED = re.compile(
    rb"@@ -\S+ \+1\b.*\n(?:.*\n){0,4}?[ +][^\w\n]+(?:@generated|Code generated .*DO NOT EDIT)"
)


class FileStatus(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    RENAMED = "renamed"
    DELETED = "deleted"


@dataclass(frozen=True, slots=True)
class PatchFile:
    # Differs whenever the file's diff does.
    id: str
    path: str
    status: FileStatus
    insertions: int
    deletions: int
    # Where its diff lies in the patch, in bytes.
    start: int
    size: int
    renamed_from: str | None = None
    # What it has become, if that is not a plain file any more, or is one again.
    mode: str | None = None
    is_binary: bool = False
    is_generated: bool = False

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.renamed_from, self.path) if self.renamed_from else (self.path,)

    @property
    def has_both_sides(self) -> bool:
        return self.status in (FileStatus.MODIFIED, FileStatus.RENAMED)

    def is_in(self, section: bytes) -> bool:
        return _id_of(section) == self.id


class GeneratedFiles:
    """Tells the files that a tool writes, which a review starts with folded, from those that people read."""

    def __init__(self, attributes: str) -> None:
        """Reads a repository's own `linguist-generated` attributes, which outrank the names."""
        self._rules: list[tuple[GitIgnoreSpec, bool]] = []
        for pattern, unset, is_false in _ATTRIBUTE.findall(attributes):
            # Git passes over a pattern that it cannot read, too.
            with suppress(ValueError):
                self._rules.insert(0, (GitIgnoreSpec.from_lines([pattern]), not (unset or is_false)))

    def includes(self, path: str, diff: bytes) -> bool:
        for pattern, is_generated in self._rules:
            if pattern.match_file(path):
                return is_generated
        return bool(
            _GENERATED_NAME.match(path.rpartition("/")[2])
            or artifact_of(path) in (Artifact.CACHE, Artifact.DEPENDENCY)
            or _SAYS_GENERATED.match(diff[:1000])
        )


def list_files(patch: bytes, *, attributes: str = "") -> tuple[PatchFile, ...]:
    """Returns a patch's files, the generated ones last. `attributes` is the text of .gitattributes."""
    generated = GeneratedFiles(attributes)
    files = (_describe(section, start, generated) for start, section in _sections(patch))
    return tuple(sorted(files, key=lambda file: file.is_generated))


def same_edits(one: bytes, other: bytes) -> bool:
    """Returns whether two patches add and remove the same lines in the same files, wherever they stand."""
    return _AROUND_EDITS.sub(b"", one) == _AROUND_EDITS.sub(b"", other)


def body_of(section: bytes) -> bytes:
    """Returns one file's diff without its header."""
    return section[found.start() :] if (found := _BODY.search(section)) else b""


def shown_path(path: str | bytes) -> str:
    """Returns a file's name as text. Only bytes that are not UTF-8 are escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _sections(patch: bytes) -> Iterator[tuple[int, bytes]]:
    starts = [found.start() for found in _SECTION.finditer(patch)]
    return ((start, patch[start:end]) for start, end in pairwise([*starts, len(patch)]))


def _id_of(section: bytes) -> str:
    return sha256(section).hexdigest()[:12]


def _describe(section: bytes, start: int, generated: GeneratedFiles) -> PatchFile:
    body = body_of(section)
    header = section[: len(section) - len(body)]
    facts, names = dict(_FACT.findall(header)), header.partition(b"\n")[0].removeprefix(b"diff --git ")
    if b"rename to" in facts:
        path, status = _unquoted(facts[b"rename to"]), FileStatus.RENAMED
    else:
        # Names may hold spaces, but here both are the same, so the second starts in the middle.
        path, status = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"), FileStatus.MODIFIED
    if b"new file mode" in facts:
        status = FileStatus.ADDED
    elif b"deleted file mode" in facts:
        status = FileStatus.DELETED
    mode = facts.get(b"new mode") or facts.get(b"new file mode", b"")
    lines = body if body.startswith(b"@@ ") else b""
    return PatchFile(
        _id_of(section),
        path,
        status,
        insertions=lines.count(b"\n+"),
        deletions=lines.count(b"\n-"),
        start=start,
        size=len(section),
        renamed_from=_unquoted(facts[b"rename from"]) if b"rename from" in facts else None,
        mode=_MODES.get(mode, "not executable" if b"new mode" in facts else None),
        is_binary=lines != body,
        is_generated=generated.includes(path, lines),
    )


def _unquoted(name: bytes) -> str:
    """Reads a file's name. Git writes an unusual one as a C string, with its bytes in octal."""
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return shown_path(name)
