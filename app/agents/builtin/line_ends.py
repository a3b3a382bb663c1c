"""Keeps a file's line ends through an edit, since models write LF whatever the file uses."""

import re
from collections import Counter, defaultdict, deque


def pattern_for(quoted: bytes, file: bytes) -> re.Pattern[bytes]:
    """Matches the quoted text in the file, whichever line ends each of them has."""
    line_end = _line_end(file)
    return re.compile(line_end.join(map(re.escape, re.split(rb"\r?\n|" + line_end, quoted))))


def with_line_ends_of(file: bytes, new: bytes, *, replaced: bytes) -> bytes:
    """Give `new` the line ends of the text that it replaces, or else the file's most common one."""
    line_end = _line_end(file)
    if not (ends := Counter(re.findall(line_end, file))):
        return new
    old_lines = re.split(b"(%b)" % line_end, replaced)
    usual = (Counter(old_lines[1::2]) or ends).most_common(1)[0][0]
    # In a file of mixed line ends, a line that stays keeps its own, so that it is not in the diff.
    own: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line, end in zip(old_lines[::2], old_lines[1::2], strict=False):
        own[line].append(end)
    *lines, last = re.split(rb"\r?\n|" + line_end, new)
    return b"".join(line + (own[line].popleft() if own.get(line) else usual) for line in lines) + last


def _line_end(file: bytes) -> bytes:
    """A pattern. A lone CR ends a line only in a file that has no LF; elsewhere it is data."""
    return rb"\r" if b"\r" in file and b"\n" not in file else rb"\r?\n"
