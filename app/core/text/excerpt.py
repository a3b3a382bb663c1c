"""Limits text of any length to its start and its end."""

import re
from io import SEEK_END, StringIO

from app.core.limits import KIB

OUTPUT_CHARACTERS = 128 * KIB
_HALF_WORD = re.compile(r"\A\S{1,256}(?=\s)")


class Excerpt:
    """Collects streamed text, keeping only its start and its end."""

    def __init__(self, text: str = "", *, each_end: int = OUTPUT_CHARACTERS // 2) -> None:
        self._each_end = each_end
        self._start, self._end = StringIO(), StringIO()
        self._length = 0
        self.add(text)

    def add(self, text: str) -> None:
        room = self._each_end - self._start.tell()
        self._start.write(text[:room])
        self._end.write(text[room:][-self._each_end :])
        self._length += len(text)
        if self._end.tell() > 2 * self._each_end:
            self._end = StringIO(self._end.getvalue()[-self._each_end :])
            self._end.seek(0, SEEK_END)

    def __str__(self) -> str:
        start, end = self._start.getvalue(), self._end.getvalue()[-self._each_end :]
        if self._length == len(start) + len(end):
            return start + end
        # Half a word may be half a secret, which no mask would know.
        start, end = _HALF_WORD.sub("", start[::-1])[::-1], _HALF_WORD.sub("", end)
        return f"{start}\n[… {self._length - len(start) - len(end):,} characters cut …]\n{end}"


def head_and_tail(text: str, length: int) -> str:
    return str(Excerpt(text, each_end=length // 2))
