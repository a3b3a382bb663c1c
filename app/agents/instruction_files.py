"""Finds a workspace's instruction files, from the top of its repository down to the workspace."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def read_instructions(workspace: Path, names: Sequence[str], *, characters_each: int) -> list[str]:
    """Each file's text under a line that names it. The most specific comes last, and a copy is left out."""
    folders = folders_from_top(workspace)
    top, workspace = folders[0], folders[-1]
    files: dict[str, Path] = {}
    for file in (folder / name for folder in folders for name in names):
        if text := _read(file, top, workspace, characters_each):
            files.setdefault(text, file)
    return [
        f"The workspace's instructions, from {os.path.relpath(file, workspace)}:\n\n{text}"
        for text, file in files.items()
    ]


def folders_from_top(workspace: Path) -> list[Path]:
    """Each folder from the repository's top to the workspace. Outside a repository, the workspace alone."""
    upwards = [workspace := workspace.resolve(), *workspace.parents]
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (Path.home() raises without one)
    for depth, folder in enumerate(upwards):
        # A repository at the home folder holds dotfiles, and is not the project of all that lies below.
        if folder == home:
            break
        # A folder, or a file in a worktree or a submodule.
        if os.path.lexists(folder / ".git"):
            return upwards[depth::-1]
    return [workspace]


def _read(file: Path, top: Path, workspace: Path, characters: int) -> str:
    with suppress(OSError):
        real = Path(os.path.realpath(file))
        # This is read without approval, so a link may leave the workspace only for the repository's Markdown.
        is_allowed = real.is_relative_to(workspace) or (real.is_relative_to(top) and real.suffix == ".md")
        if is_allowed and real.is_file():
            with real.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(characters).strip()
    return ""
