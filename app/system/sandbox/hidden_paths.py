"""Finds, in a command's errors, the files that exist and that the strict sandbox hid from it."""

import os
import re
from pathlib import Path

from app.system.sandbox.rules import is_hidden
from app.system.sandbox.strict import StrictSandbox

MOST_LINES = 50
_NOT_FOUND = re.compile(
    r"(?i)no such file|not found|ENOENT|EPERM|not permitted|does not exist"
    r"|(can.?t|cannot|could not) (open|find|read)"
)
# Gemini reports output as a terminal shows it: wrapped at 80 columns, and padded with spaces.
_WRAPPED = re.compile(r"(?m)^(.{78}(?:\S.|.\S))\n")
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<![\w.])~?/[^\s'"`:,;()]+""")


def hidden_paths_in(output: str, sandbox: StrictSandbox) -> list[Path]:
    every = dict.fromkeys([*output.splitlines(), *_WRAPPED.sub(r"\1", output).splitlines()])
    lines = [line[:2000] for line in every if _NOT_FOUND.search(line)][-MOST_LINES:]
    return hidden_among([name for line in lines for name in _PATH.findall(line)], sandbox)


def hidden_among(names: list[str], sandbox: StrictSandbox) -> list[Path]:
    """Those that `allowed_paths` could show, as they are named outside the sandbox."""
    if not names:
        return []
    rules, found = sandbox.rules(), []
    for name in dict.fromkeys(names):
        path = Path(
            os.path.normpath(name.replace("~", str(sandbox.home_seen_at), 1) if name[:1] == "~" else name)
        )
        if path.is_relative_to(sandbox.home_seen_at):
            below = path.relative_to(sandbox.home_seen_at)
            path = Path() if os.path.lexists(sandbox.home / below) else Path.home() / below
        if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110 (a name of any length)
            continue
        real = path.resolve()
        is_dawnruns = any(real.is_relative_to(each.resolve()) for each in sandbox.hidden)
        is_passed_through = any(each.is_relative_to(real) for each in rules)
        if is_hidden(real, rules) and not (is_dawnruns or is_passed_through):
            found.append(path)
    return found
