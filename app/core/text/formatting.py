"""Cleans, shortens and formats text."""

import re
from io import SEEK_END, StringIO

from app.core.limits import KIB
from app.core.text.terminal import plain

_COUNTS_FAILURES = re.compile(r"(?i)\b[1-9]\d* (tests? )?fail(ed|ing|ures?)\b|\bfail(ed|ures)?[:= ]+[1-9]")
_NAMES_AN_ERROR = re.compile(r"\b[A-Z]\w*Error: |\berror( TS\d+|\[E\d+\]):")

OUTPUT_CHARACTERS = 128 * KIB
_HALF_WORD = re.compile(r"\A\S{1,256}(?=\s)")


def storable(text: str) -> str:
    """Replaces what a database cannot hold: NULs and halves of surrogate pairs."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def shorten(text: str, width: int, *, ellipsis: str = "…") -> str:
    """Returns the start of the text on one line, cut at a word break where there is one."""
    words = " ".join(plain(text.lstrip()[: width * 4]).split())
    if len(words) <= width:
        return words
    room = width - len(ellipsis)
    return (words[: room + 1].rpartition(" ")[0] or words[:room]) + ellipsis


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    """Formats a duration in its two largest units, such as "2 h 5 min"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next((index for index, (amount, _) in enumerate(parts) if amount), None)
    if first is None:
        return "0 s"
    return " ".join(f"{amount} {unit}" for amount, unit in parts[first : first + 2] if amount)


def describe_exit(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"


def in_bytes(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if size < 1024:
            return f"{size:,.0f} {unit}"
        size /= 1024
    return f"{size:,.1f} GiB"


def summary_line(output: str) -> str:
    """Returns the line near the end of a command's output that counts its failures or names an error."""
    end = plain(output[-8000:]).splitlines()
    lines = [line.strip("=#-* \t\r") for line in end if not line.startswith("npm notice")]
    telling = (
        [line for line in lines if pattern.search(line)] for pattern in (_COUNTS_FAILURES, _NAMES_AN_ERROR)
    )
    return next(filter(None, reversed(next(filter(None, telling), lines))), "")


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.01 or not usd else "<$0.01"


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
