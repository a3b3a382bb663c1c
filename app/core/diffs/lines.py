"""The numbered lines of one file's diff."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from app.core.diffs.listing import body_of

_OLD_BLOB = re.compile(rb"^index ([0-9a-f]+)\.\.", re.MULTILINE)


class Side(StrEnum):
    OLD = "old"
    NEW = "new"


class LineKind(StrEnum):
    CONTEXT = "context"
    ADDED = "added"
    REMOVED = "removed"
    # The heading of a run of lines.
    HUNK = "hunk"


class Line(NamedTuple):
    kind: LineKind
    # Its numbers. None on a side that does not have it.
    old: int | None
    new: int | None
    text: str
    lacks_line_end: bool = False

    @property
    def is_changed(self) -> bool:
        return self.kind in (LineKind.ADDED, LineKind.REMOVED)

    def number(self, side: Side) -> int | None:
        return self.old if side is Side.OLD else self.new


KINDS = {" ": LineKind.CONTEXT, "+": LineKind.ADDED, "-": LineKind.REMOVED}


def read_lines(section: bytes) -> list[Line]:
    """Returns the lines of a file's diff. A file that is binary, or whose content is the same, has none."""
    from unidiff.patch import PatchSet

    if not (body := body_of(section)).startswith(b"@@ "):
        return []
    # The library cannot tell where every name ends, and the names are known already.
    [file] = PatchSet(f"--- a\n+++ b\n{body.decode(errors='replace')}")
    lines: list[Line] = []
    for hunk in file:
        places = f"-{hunk.source_start},{hunk.source_length} +{hunk.target_start},{hunk.target_length}"
        lines.append(Line(LineKind.HUNK, None, None, f"@@ {places} @@ {hunk.section_header}".strip()))
        for line in hunk:
            if kind := KINDS.get(line.line_type):
                text = line.value.removesuffix("\n")
                lines.append(Line(kind, line.source_line_no, line.target_line_no, text))
            else:
                lines[-1] = lines[-1]._replace(lacks_line_end=True)
    return lines


def old_blob(section: bytes) -> str | None:
    """Returns the id that git has for the file as it was."""
    found = _OLD_BLOB.search(section)
    return found[1].decode() if found and found[1].strip(b"0") else None


def in_whole_file(lines: Iterable[Line], old_text: str) -> Iterator[Line]:
    """Yields the diff's lines, with the unchanged ones around them in place of the headings."""
    old_lines = old_text.removesuffix("\n").split("\n") if old_text else []
    old = new = 0

    def unchanged(count: int) -> Iterator[Line]:
        for step, text in enumerate(old_lines[old : old + count], 1):
            yield Line(LineKind.CONTEXT, old + step, new + step, text)

    for line in lines:
        if line.kind is not LineKind.HUNK:
            gap = line.old - old - 1 if line.old else (line.new or 0) - new - 1
            yield from unchanged(gap)
            yield line
            old, new = line.old or old + gap, line.new or new + gap
    yield from unchanged(len(old_lines))
