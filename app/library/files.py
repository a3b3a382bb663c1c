"""Reads and replaces a plugin's files, which are untrusted and must not lead outside its folder."""

import json
import os
import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.core import limits
from app.core.blueprints import Blueprint, read_blueprint
from app.core.frontmatter import decoded
from app.core.problems import Invalid

# File times are coarse, so a file this young may change again without its times showing it.
_STABLE_AFTER_NS = 2_000_000_000
_STRING_OR_COMMENT = re.compile(r'("(?>(?:[^"\\\n]|\\.)*)"?)|//.*|/\*[\s\S]*?(?:\*/|\Z)')
_STRING_OR_LAST_COMMA = re.compile(r'("(?>(?:[^"\\\n]|\\.)*)"?)|,(?=\s*+[}\]])')


def real(path: Path) -> Path:
    # Path.resolve raises on a symlink loop.
    return Path(os.path.realpath(path))


def is_inside(root: Path, path: Path) -> bool:
    return real(path).is_relative_to(real(root))


def cache_key(path: Path) -> Hashable:
    """Returns a value that changes whenever the file may have changed."""
    status, now = path.stat(), time.time_ns()
    if now - status.st_ctime_ns < _STABLE_AFTER_NS:
        return now
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def require_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise Invalid(f"There is no folder at {folder}. Restore it, or remove the plugin.")
    return folder


def require_inside(root: Path, path: Path) -> Path:
    if not is_inside(root, path):
        raise Invalid("It leads outside the plugin. Move what it points to into the plugin's folder.")
    return path


def require_file(root: Path, path: Path) -> Path:
    if not require_inside(root, path).is_file():
        raise Invalid("There is no such file. Restore it, or remove what points to it.")
    return path


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yields an empty folder to fill, which replaces `folder` only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.absolute().parent, prefix=".staging-") as scratch:
        staged = Path(scratch, "new")
        staged.mkdir()
        yield staged
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        staged.rename(folder)


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        # One byte past the limit is enough to be refused.
        return file.read(limits.BODY_BYTES + 1)


def read_blueprint_file(path: Path) -> Blueprint:
    return read_blueprint(read_bytes(path), file_name=str(path))


def read_json(path: Path) -> dict[str, Any]:
    """Reads a JSON object, with the comments and trailing commas that VS Code allows."""
    # A comment leaves its line breaks behind, so that errors name the right line.
    text = _STRING_OR_COMMENT.sub(
        lambda found: found[1] or "\n" * found[0].count("\n"), decoded(read_bytes(path))
    )
    try:
        value = json.loads(_STRING_OR_LAST_COMMA.sub(lambda found: found[1] or "", text))
        json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair could not be shown or stored.
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The file is not valid JSON ({error}). Correct it.") from None
    if not isinstance(value, dict):
        raise Invalid("The file must hold one JSON object. Put its contents in { }.")
    return value
