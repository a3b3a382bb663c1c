"""Builds a run's sandbox, and keeps its home folder apart from the setup command's cache."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path

from app.core.permissions.actions import Permission
from app.core.permissions.network import Destination
from app.core.permissions.paths import fixed_part
from app.core.runs.statuses import Reason, RunFailed
from app.runs.execution import network
from app.runs.execution.live import LiveTurn
from app.system.client import running_at
from app.system.sandbox import private_home, toolchains
from app.system.sandbox.availability import sandbox_status
from app.system.sandbox.rules import Access, access_to, is_hidden, private_places
from app.system.sandbox.sandbox import Sandbox
from app.workspaces import credentials
from app.workspaces.worktrees import Worktree


def for_folder(turn: LiveTurn, folder: Path, *, may_edit: bool) -> Sandbox:
    """Returns the sandbox for the workspace itself, in which the user's credentials are hidden."""
    if folder.resolve() in map(Path.resolve, private_places()):
        raise RunFailed(Reason.WORKSPACE_ERROR, f"The sandbox hides {folder}. Choose a folder inside it.")
    own = [turn.repository] if turn.repository else []
    top = own[0].top if own else folder.resolve()
    # The workspace may lie in a folder that a walk from the top passes over.
    marks = [mark for start in {top, folder.resolve()} for mark in credentials.repository_marks(start)]
    repositories = [*own, *credentials.nested_in(top, marks)]
    allowed = {*allowed_paths(turn), *(folder / name for name in turn.definition.allowed_paths)}
    sandbox = _sandbox(
        turn,
        writable=[folder] if may_edit else [],
        read_only=[*([] if may_edit else [folder]), *(each.common_dir for each in own)],
        private=[path for path in credentials.credential_files(top, repositories) if path not in allowed],
        shown=[path for each in own for path in (top, *each.borrowed_folders())],
    )
    # A rule for what lies in a hidden place would uncover it.
    rules, copies = cache(sandbox.rules), dict[Path, Path]()
    for repository in repositories:
        for file, text in credentials.configs_without_credentials(repository).items():
            if not (file in allowed or is_hidden(file, rules())):
                turn.folder.snapshots.mkdir(exist_ok=True)
                copy = copies.setdefault(file, turn.folder.snapshots / f"config-{len(copies)}")
                copy.write_bytes(os.fsencode(text))
    if may_edit:
        # Whatever can write these can have git run it later, outside the sandbox.
        controls = [path for each in repositories for path in credentials.git_controls(each)]
        controls += (credentials.git_folder_of(mark).resolve() for mark in marks)
        sandbox = sandbox.also(
            read_only=[path for path in controls if access_to(path, rules()) is Access.WRITE]
        )
    return replace(sandbox, mounts=copies) if sandbox_status().can_mount else sandbox.also(private=copies)


def for_worktree(turn: LiveTurn, worktree: Worktree, *, may_edit: bool) -> Sandbox:
    """Returns the sandbox for a worktree, which has of the user's repository only the objects."""
    by_mount, allowed = sandbox_status().can_mount, allowed_paths(turn)
    git_dir = worktree.runs_git if by_mount else worktree.path / ".git"
    sandbox = _sandbox(
        turn,
        writable=[git_dir, *([worktree.path] if may_edit else [])],
        read_only=[*worktree.borrowed, *([] if may_edit else [worktree.path])],
        private=[path for path in worktree.repository.checkouts() if path not in allowed],
        protected=worktree.repository.checkouts(),
    )
    return replace(sandbox, mounts={worktree.path / ".git": git_dir}) if by_mount else sandbox


def plugin_data(turn: LiveTurn) -> Path:
    return turn.ctx.folder.plugin_data / str(turn.run.automation_id)


def _sandbox(
    turn: LiveTurn,
    *,
    writable: Sequence[Path],
    read_only: Sequence[Path],
    private: Sequence[Path],
    shown: Sequence[Path] = (),
    protected: Sequence[Path] = (),
) -> Sandbox:
    """Adds what every run has: its own folders, its tools, and the files and hosts that it is allowed."""
    folder, cached = turn.folder, _cache(turn) / "home"
    if not turn.is_fresh and not folder.home.exists():
        with turn.holding(_cache(turn)):
            private_home.copy_home(cached, folder.home, with_downloads=False)
    cached.mkdir(mode=0o700, parents=True, exist_ok=True)
    hidden = (turn.ctx.folder.root, turn.ctx.settings.worktrees)
    named = _folders_to_write(turn, protected=(*hidden, *protected, *read_only, *writable))
    return Sandbox(
        home=folder.home,
        home_seen_at=_seen_at(turn),
        gateway=turn.walls.gateway,
        network=network.rules_for(turn),
        server=Destination.of(turn.ctx.url or running_at(turn.ctx.folder) or ""),
        # The agent's runner adds its state, which holds the sign-in, for the agent alone.
        writable=(*writable, folder.scratch, plugin_data(turn), *named, *turn.walls.sockets),
        read_only=(*read_only, folder.plugins, folder.logs, *([cached] if sys.platform == "darwin" else [])),
        hidden=hidden,
        private=tuple(private),
        # From the server's PATH: a run's own starts with folders that the agent can fill with links.
        shown=(
            *toolchains.toolchain_paths(os.environ),
            *shown,
            *allowed_paths(turn),
            *_furnish(turn, folder.home),
        ),
    )


def _folders_to_write(turn: LiveTurn, *, protected: Sequence[Path]) -> list[Path]:
    """Returns the folders outside the home folder that `allowed_paths` names in full."""
    definition, home = turn.definition, Path.home().resolve()
    if definition.permission is Permission.READ_ONLY:
        return []
    named = (path for path, rest in map(fixed_part, definition.allowed_paths) if path and not rest)
    folders = [path.resolve() for path in named if os.path.isdir(path)]  # noqa: PTH112 (a name of any length)
    closed = [*map(Path.resolve, protected), home]
    return [
        folder
        for folder in folders
        if not home.is_relative_to(folder)
        and not any(folder.is_relative_to(each) for each in closed)
        # Inside another, a run could replace it with a link.
        and not any(other in folder.parents for other in folders)
    ]


@contextmanager
def for_trusted_setup(turn: LiveTurn, sandbox: Sandbox) -> Iterator[Sandbox]:
    """Yields the sandbox of a setup on the user's own files, which alone writes the cache.

    The run gets a copy of the cache afterwards.
    """
    with turn.holding(kept := _cache(turn)):
        _furnish(turn, home := kept / "home", seen_at=home)
        try:
            yield replace(
                sandbox,
                home=home,
                home_seen_at=home,
                read_only=tuple(path for path in sandbox.read_only if path != home),
                network=network.rules_for(turn, any_other_machine=True),
            )
        finally:
            kept.touch()
        _copy_cache(turn, with_downloads=False)


def renew_home(turn: LiveTurn) -> None:
    """Copies the home folder afresh, with its downloads, before setup runs on the agent's change."""
    with turn.holding(_cache(turn)):
        _copy_cache(turn, with_downloads=True)


def allowed_paths(turn: LiveTurn) -> list[Path]:
    """Returns the files that the absolute entries of `allowed_paths` match."""
    found: list[Path] = []
    for pattern in turn.definition.allowed_paths:
        folder, rest = fixed_part(pattern)
        if not folder:
            continue
        # Each match takes a mount, and one serves for a whole tree. A private place is never shown whole.
        is_whole = not rest or (rest == "**" and folder not in private_places())
        found += [folder] if is_whole else folder.glob(rest)
    return found


def _copy_cache(turn: LiveTurn, *, with_downloads: bool) -> None:
    private_home.copy_home(_cache(turn) / "home", turn.folder.home, with_downloads=with_downloads)
    _furnish(turn, turn.folder.home)


def _furnish(turn: LiveTurn, home: Path, *, seen_at: Path | None = None) -> list[Path]:
    workspace = Path(turn.definition.workspace or "/")
    return private_home.furnish(
        home, seen_at=seen_at or _seen_at(turn), workspace=workspace, allowed=allowed_paths(turn)
    )


def _seen_at(turn: LiveTurn) -> Path:
    """Returns where the home folder appears: if it can, at the cache's path, which setup's files name."""
    return turn.folder.home if sys.platform == "darwin" else _cache(turn) / "home"


def _cache(turn: LiveTurn) -> Path:
    definition = turn.run.definition
    owner = Path(definition.workspace).resolve() if definition.workspace else turn.run.automation_id
    # A setup that may read more can leave that in its cache.
    key = "\0".join([str(owner), *sorted(definition.allowed_paths)])
    return turn.ctx.folder.setup_caches / sha256(os.fsencode(key)).hexdigest()[:16]
