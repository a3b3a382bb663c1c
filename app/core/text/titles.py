"""Titles a commit or a pull request by what its change does, in the style of the repository's own."""

import re
from collections.abc import Sequence

from app.core.text.formatting import counted, shorten

TITLE_CHARACTERS = 72
_PREFIX = re.compile(r"[a-z]+(\([^)]*\))?!?: ")
# An answer that opens so talks of the work, and does not name the change.
_CHAT = re.compile(r"(?i)(i|i've|we|the|this|these|it|there|all|here|done|ok|sure|summary|nothing)\b")


def from_answer(answer: str) -> str | None:
    """Returns the answer's first line, if that can serve as a title."""
    line = answer.strip().partition("\n")[0].lstrip("#>-* ").replace("**", "").strip()
    is_title = len(line.split()) > 2 and len(line) <= 100 and not (_CHAT.match(line) or line.endswith(":"))
    return line if is_title else None


def from_names(verb: str, names: Sequence[str], noun: str) -> str:
    """Returns a title such as "Fix test_add and test_neg", or "Fix test_add and 4 other tests"."""
    first, *others = (re.split(r"::| > |/|\.(?=test)", name)[-1] for name in names)
    rest = others if len(others) < 2 else [counted(len(others), f"other {noun}")]
    return " and ".join([f"{verb} {first}", *rest])


def in_style(title: str, subjects: Sequence[str], *, is_fix: bool) -> str:
    """Gives a title the prefix, the first letter and the full stop that most of these subjects have."""

    def most(pattern: str, lines: Sequence[str]) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    own = found[0] if (found := _PREFIX.match(title)) else ""
    is_conventional = most(r"^(feat|fix|chore|docs|test|refactor|perf|build|ci|style)(\(.*\))?!?: ", subjects)
    prefix = own or ("fix: " if is_fix else "chore: ") * is_conventional
    text = title.removeprefix(own).rstrip(".")
    if not own:
        text = re.sub(r"(?i)^fix(es|ed)? ", "", text) if prefix == "fix: " else text
        is_lower = most(r"^[a-z]", [_PREFIX.sub("", subject, count=1) for subject in subjects])
        text = re.sub(
            r"^[A-Za-z][a-z]+\b(?![_.(])", lambda word: word[0].lower() if is_lower else word[0].title(), text
        )
    return shorten(prefix + text, TITLE_CHARACTERS) + "." * most(r"\.$", subjects)
