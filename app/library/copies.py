"""Copies of a plugin, so that an automation runs with what its owner chose and not with later edits."""

import hashlib
import io
import os
import shutil
import stat
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from app.core.limits import MIB
from app.core.problems import Invalid
from app.library.files import cache_key, is_inside, real, replacing, require_folder

MAX_BYTES = 50 * MIB
MAX_FILES = 10_000


@dataclass(frozen=True)
class _Entry:
    path: Path
    name: str
    mode: int
    size: int
    # Where a symlink points, relative to its own folder.
    target: str | None = None

    def contents(self) -> bytes:
        return self.path.read_bytes() if self.target is None else os.fsencode(self.target)


def fingerprint(folder: Path) -> str:
    """Returns a hash that is equal for two folders whose copies would be equal, wherever they are."""
    digest = hashlib.sha256()
    with _reading(folder):
        for entry in _entries(folder):
            contents = entry.target or _file_digest(entry.path, cache_key(entry.path))
            digest.update(os.fsencode(f"{entry.name}\0{entry.mode}\0{contents}\0"))
    return digest.hexdigest()


def pack(folder: Path) -> bytes:
    """Returns a zip of the folder, without .git and without symlinks that lead out of it."""
    buffer = io.BytesIO()
    with _reading(folder), ZipFile(buffer, "w") as archive:
        for entry in _entries(folder):
            member = ZipInfo(entry.name)
            member.external_attr = entry.mode << 16
            archive.writestr(member, entry.contents(), ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(archive: bytes, into: Path) -> None:
    """Replaces the contents of `into` with the archive's. A failure leaves it as it was."""
    try:
        with replacing(into) as staged, ZipFile(io.BytesIO(archive)) as members:
            _extract(members, staged)
    except (BadZipFile, zlib.error):
        raise Invalid("The plugin's copy is damaged. Refresh it from the plugin.") from None


def _extract(archive: ZipFile, root: Path) -> None:
    members = archive.infolist()
    _check_size(len(members), sum(member.file_size for member in members))
    links = {}
    for member in members:
        path, mode = root / member.filename, member.external_attr >> 16
        _require_within(root, path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            links[path] = os.fsdecode(archive.read(member))
        else:
            with archive.open(member) as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(mode & 0o777)
    # Links are made last, so that nothing is written through one, and are checked again once all exist.
    for path, target in links.items():
        _require_within(root, path)
        path.symlink_to(target)
    for path in links:
        _require_within(root, path)


def _require_within(root: Path, path: Path) -> None:
    if not is_inside(root, path):
        raise Invalid("The plugin's copy holds a path that leads outside it. Refresh it from the plugin.")


def _entries(folder: Path) -> list[_Entry]:
    root, entries, size = real(require_folder(folder)), [], 0
    for entry in _walk(root, root):
        entries.append(entry)
        size += entry.size
        _check_size(len(entries), size)
    return entries


def _walk(root: Path, folder: Path) -> Iterator[_Entry]:
    for path in sorted(folder.iterdir()):
        # Python writes __pycache__ when a server runs, which must not count as a change.
        if path.name in (".git", "__pycache__"):
            continue
        name, status = path.relative_to(root).as_posix(), path.lstat()
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(root, path)
        elif stat.S_ISREG(status.st_mode):
            yield _Entry(path, name, stat.S_IFREG | status.st_mode & 0o777, status.st_size)
        elif stat.S_ISLNK(status.st_mode) and is_inside(root, path) and path.exists():
            yield _Entry(path, name, stat.S_IFLNK | 0o777, 0, os.path.relpath(real(path), folder))


def _check_size(files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise Invalid(
            f"The plugin is over the limit of {MAX_BYTES // MIB} MiB or {MAX_FILES:,} files. "
            "Move what its skills and servers don't need out of its folder."
        )


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeEncodeError, RecursionError) as error:
        raise Invalid(f"The plugin at {folder} can't be copied ({error}). Fix or remove that file.") from None


@lru_cache(maxsize=2 * MAX_FILES)
def _file_digest(path: Path, _cache_key: Hashable) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
