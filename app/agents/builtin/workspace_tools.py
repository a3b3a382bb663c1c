"""The built-in agent's own tools. The model reads each method's docstring as its description."""

import asyncio
import os
import re
import shutil
from codecs import BOM_UTF8
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event

from pydantic import PositiveInt, TypeAdapter

from app.agents.builtin.toolbox import COMMAND_SECONDS, OUTPUT_CHARACTERS, Call, CallFailed, Tool
from app.core.limits import MIB
from app.core.text.formatting import Excerpt
from app.system.shell import run_program

EDITABLE_BYTES = 5 * MIB
_NOT_SEARCHED = (".git", ".venv", "node_modules")


@dataclass(frozen=True)
class WorkspaceTools:
    cwd: Path
    environment: Mapping[str, str]

    def tools(self) -> list[Tool]:
        looking = (self.list_files, self.read_file, self.search)
        return [_tool(method) for method in (*looking, self.write_file, self.edit_file, self.run_command)]

    def list_files(self, path: str = ".") -> Call:
        """List a folder. The names of folders end in a slash."""
        folder = self._locate(path)

        async def perform() -> str:
            names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
            return "\n".join(names) or "The folder is empty."

        return Call("read", f"List {path}", perform, folder)

    def read_file(self, path: str, start_line: PositiveInt = 1) -> Call:
        """Read a text file. A long one comes in pieces, each ending with the line to go on from."""
        file = self._locate(path)
        return Call("read", f"Read {path}", partial(_read, file, start_line), file)

    def search(self, pattern: str, path: str = ".") -> Call:
        """Find the lines that match an extended regular expression, in a file or all through a folder."""
        where = self._locate(path)
        skipped = [f"--exclude-dir={name}" for name in _NOT_SEARCHED]
        shown = where.relative_to(self.cwd) if where.is_relative_to(self.cwd) else where

        async def perform() -> str:
            # A search is allowed as a read, so it must not run a `grep` that the workspace put on PATH.
            grep = shutil.which("grep", path=os.defpath) or "grep"
            argv = [grep, "-rnIE", *skipped, "-e", pattern, "--", str(shown)]
            code, output = await run(argv, self.cwd, self.environment)
            if code not in (0, 1):
                raise CallFailed(output)
            return output or "Nothing matches."

        return Call("read", f"Search {path} for {pattern}", perform, where)

    def write_file(self, path: str, content: str) -> Call:
        """Create a file, or replace all of one, which keeps its line ends. Missing folders are created."""
        file = self._locate(path)

        async def perform() -> str:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_in_format_of(file, content.encode()))
            return f"Wrote {path}."

        return Call("edit", f"Write {path}", perform, file, (self._preview(file), content))

    def edit_file(self, path: str, old_text: str, new_text: str) -> Call:
        """Replace old_text, which must occur exactly once in the file, with new_text. Line ends are kept."""
        file = self._locate(path)
        perform = partial(_replace, file, old_text, new_text)
        return Call("edit", f"Edit {path}", perform, file, (old_text, new_text))

    def run_command(self, command: str) -> Call:
        """Run a command with /bin/sh in the workspace. It gets no input, and ten minutes at most."""

        async def perform() -> str:
            code, output = await run(["/bin/sh", "-c", "--", command], self.cwd, self.environment)
            if code:
                raise CallFailed(f"{output}\n[Exit code {code}]")
            return output or "[No output]"

        return Call("execute", command, perform)

    def _locate(self, path: str) -> Path:
        return self.cwd / Path(path).expanduser()

    def _preview(self, file: Path) -> str | None:
        """Reads what a write would replace. Nothing outside the workspace is read before it is allowed."""
        inside = file.resolve().is_relative_to(self.cwd.resolve())
        if inside and file.is_file() and file.stat().st_size <= EDITABLE_BYTES:
            return file.read_text(encoding="utf-8", errors="replace")
        return None


def _tool(method: Callable[..., Call]) -> Tool:
    # Given a function, pydantic describes its parameters, and calls it with those that pass.
    adapter: TypeAdapter[Call] = TypeAdapter(method)  # type: ignore[arg-type]
    return Tool(method.__name__, method.__doc__, adapter.json_schema(), adapter.validate_python)


async def run(
    argv: Sequence[str], cwd: Path, environment: Mapping[str, str], seconds: float = COMMAND_SECONDS
) -> tuple[int, str]:
    """Runs a program, ends all that it has started, and returns its exit code and merged output."""
    # It leaves room for the marker and the exit code.
    halt, kept = Event(), Excerpt(each_end=OUTPUT_CHARACTERS // 2 - 100)
    program = partial(run_program, argv, cwd=cwd, environment=environment, halt=halt, on_output=kept.add)
    running = asyncio.create_task(asyncio.to_thread(program))
    try:
        is_in_time, _ = await asyncio.wait([running], timeout=seconds)
    finally:
        halt.set()
        result = await running
    if not is_in_time:
        raise CallFailed(f"{kept}\n[Stopped at the limit of {seconds:g} seconds]")
    return result.exit_code, str(kept)


def _require_file(file: Path) -> None:
    # Opening a pipe or a device might never return.
    if not file.is_file():
        raise CallFailed(f"There is no file at {file}. List its folder to see what is there.")


async def _read(file: Path, start_line: int) -> str:
    _require_file(file)
    text, room = "", OUTPUT_CHARACTERS - 100
    with file.open(encoding="utf-8", errors="replace", newline="") as opened:
        lines = enumerate(iter(partial(opened.readline, room), ""), start=1)
        for number, line in islice(lines, start_line - 1, None):
            if len(text) + len(line) > room:
                return f"{text}[There is more: go on from start_line={number}]"
            text += line
    if "\0" in text:
        raise CallFailed(f"{file} is not a text file.")
    return text or "[No text]"


def _in_format_of(file: Path, new: bytes) -> bytes:
    """Returns the new content with the line ends and the byte order mark of the file that it replaces."""
    if not file.is_file():
        return new
    with file.open("rb") as opened:
        old = opened.read(EDITABLE_BYTES)
    if old.startswith(BOM_UTF8) and not new.startswith(BOM_UTF8):
        new = BOM_UTF8 + new
    return _with_line_ends_of(old, new, replaced=old)


async def _replace(file: Path, old: str, new: str) -> str:
    _require_file(file)
    if file.stat().st_size > EDITABLE_BYTES:
        raise CallFailed(f"{file} is larger than {EDITABLE_BYTES // MIB} MiB. Change it with a command.")
    # As bytes, so that the rest of the file stays as it is, whatever its encoding and line ends.
    content = file.read_bytes()
    matches = _pattern_for(old.encode(), content).finditer(content)
    found = next(matches, None)
    count = bool(found) + sum(1 for _ in matches)
    if found is None or count > 1:
        raise CallFailed(
            f"old_text occurs {count} times in {file}. Read it, and quote a part that is unique."
        )
    replacement = _with_line_ends_of(content, new.encode(), replaced=found[0])
    file.write_bytes(content[: found.start()] + replacement + content[found.end() :])
    return f"Edited {file.name}."


def _pattern_for(quoted: bytes, file: bytes) -> re.Pattern[bytes]:
    """Matches the quoted text in the file, whichever line ends each of them has."""
    line_end = _line_end(file)
    return re.compile(line_end.join(map(re.escape, re.split(rb"\r?\n|" + line_end, quoted))))


def _with_line_ends_of(file: bytes, new: bytes, *, replaced: bytes) -> bytes:
    """Gives `new`, which a model writes with LF, the line ends of what it replaces, or the file's."""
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
    """Returns a pattern for the file's line ends. A lone CR is one only in a file that has no LF."""
    return rb"\r" if b"\r" in file and b"\n" not in file else rb"\r?\n"
