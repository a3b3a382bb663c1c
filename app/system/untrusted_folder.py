"""Reads and writes in a folder that a run can write too, and so never follows a link in it."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class UntrustedFolder:
    # The run cannot replace the folder itself.
    root: Path

    def read(self, name: str, *, limit: int) -> bytes | None:
        """Returns a file's content, or None unless it is a regular file within the limit."""
        content = self.read_start(name, length=limit + 1)
        return content if content is None or len(content) <= limit else None

    def read_start(self, name: str, *, length: int) -> bytes | None:
        with suppress(OSError), self._parent(name, create=False) as (parent, leaf):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(leaf, flags, dir_fd=parent), "rb") as file:
                return file.read(length) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._replacing(name) as (parent, draft):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)

    def link(self, name: str, target: Path) -> None:
        with self._replacing(name) as (parent, draft):
            os.symlink(target, draft, dir_fd=parent)

    def make_folder(self, name: str) -> None:
        with self._parent(f"{name}/.keep", create=True):
            pass

    def remove(self, name: str) -> None:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            self._parent(name, create=False) as (parent, leaf),
        ):
            if stat.S_ISDIR(os.lstat(leaf, dir_fd=parent).st_mode):
                shutil.rmtree(leaf, dir_fd=parent)
            else:
                os.unlink(leaf, dir_fd=parent)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[tuple[int, str]]:
        with self._parent(name, create=True) as (parent, leaf):
            yield parent, (draft := f".dawnrun-{secrets.token_hex(4)}")
            try:
                os.replace(draft, leaf, src_dir_fd=parent, dst_dir_fd=parent)
            except IsADirectoryError:
                shutil.rmtree(leaf, dir_fd=parent)
                os.replace(draft, leaf, src_dir_fd=parent, dst_dir_fd=parent)

    @contextmanager
    def _parent(self, name: str, *, create: bool) -> Iterator[tuple[int, str]]:
        *folders, leaf = PurePath(name).parts
        parent = os.open(self.root, _FOLDER)
        try:
            for folder in folders:
                if create:
                    _require_folder(folder, parent)
                parent, above = os.open(folder, _FOLDER, dir_fd=parent), parent
                os.close(above)
            yield parent, leaf
        finally:
            os.close(parent)


def _require_folder(name: str, parent: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            return
        os.unlink(name, dir_fd=parent)
    os.mkdir(name, 0o700, dir_fd=parent)
