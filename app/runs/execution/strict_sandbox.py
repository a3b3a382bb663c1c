"""Builds a run's strict sandbox, and keeps its home folder apart from the setup command's cache."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from app.core.permissions.paths import fixed_part
from app.core.runs.statuses import Reason, RunFailed
from app.runs.execution import network
from app.runs.execution.live import LiveRun
from app.runs.execution.locks import folder_locked
from app.system.sandbox import private_home, toolchains
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.strict import StrictSandbox, private_places, require_strict_sandbox
from app.workspaces.private_objects import alternates_of


def strict(run: LiveRun, sandbox: Sandbox, cwd: Path) -> StrictSandbox:
    """The sandbox with the same rules for the workspace, and everything else closed."""
    require_strict_sandbox()
    if cwd.resolve() in map(Path.resolve, private_places()):
        raise RunFailed(
            Reason.WORKSPACE_ERROR,
            f"The strict sandbox hides {cwd}. Choose a folder inside it as the workspace.",
        )
    home = run.folder.home
    if run.continues and not home.exists():
        with folder_locked(run, _cache(run)):
            private_home.copy_home(_cache(run) / "home", home, with_downloads=False)
    (_cache(run) / "home").mkdir(mode=0o700, parents=True, exist_ok=True)
    repository = run.repository
    git_folders = [repository.top, repository.common_dir] if repository else []
    git_folders += alternates_of(repository.common_dir / "objects") if repository else []
    return StrictSandbox(
        # The agent's runner adds its state, which holds the sign-in, for the agent alone.
        writable=tuple(path for path in sandbox.writable if path != run.folder.agent_state),
        read_only=(*sandbox.read_only, _cache(run) / "home")
        if sys.platform == "darwin"
        else sandbox.read_only,
        hidden=sandbox.hidden,
        home=home,
        home_seen_at=_seen_at(run),
        gateway=run.gateway,
        network=network.rules_for(run),
        # From the server's PATH: a run's own starts with folders that the agent can fill with links.
        shown=(
            *toolchains.toolchain_paths(os.environ),
            *git_folders,
            *allowed_paths(run),
            *_furnish(run, home),
        ),
    )


@contextmanager
def for_trusted_setup(run: LiveRun, sandbox: StrictSandbox) -> Iterator[StrictSandbox]:
    """For a setup on the user's own files. It alone writes the cache, and the run gets a copy afterwards."""
    cache = _cache(run)
    with folder_locked(run, cache):
        _furnish(run, home := cache / "home", seen_at=home)
        try:
            yield replace(
                sandbox,
                home=home,
                home_seen_at=home,
                read_only=tuple(path for path in sandbox.read_only if path != home),
                network=network.rules_for(run, any_other_machine=True),
            )
        finally:
            cache.touch()
        _copy_cache(run, with_downloads=False)


def renew_home(run: LiveRun) -> None:
    """Before setup runs again on the agent's change, with the downloads of the first setup."""
    with folder_locked(run, _cache(run)):
        _copy_cache(run, with_downloads=True)


def allowed_paths(run: LiveRun) -> list[Path]:
    """The files that the absolute entries of `allowed_paths` match."""
    found: list[Path] = []
    for pattern in run.definition.allowed_paths:
        folder, rest = fixed_part(pattern)
        if folder:
            found += folder.glob(rest) if rest else [folder]
    return found


def _copy_cache(run: LiveRun, *, with_downloads: bool) -> None:
    private_home.copy_home(_cache(run) / "home", run.folder.home, with_downloads=with_downloads)
    _furnish(run, run.folder.home)


def _furnish(run: LiveRun, home: Path, *, seen_at: Path | None = None) -> list[Path]:
    workspace = Path(run.definition.workspace or "/")
    return private_home.furnish(
        home, seen_at=seen_at or _seen_at(run), workspace=workspace, allowed=allowed_paths(run)
    )


def _seen_at(run: LiveRun) -> Path:
    """What setup made names the cache by its path, so the copy appears there too where it can."""
    return run.folder.home if sys.platform == "darwin" else _cache(run) / "home"


def _cache(run: LiveRun) -> Path:
    definition = run.row.definition
    owner = Path(definition.workspace).resolve() if definition.workspace else run.row.automation_id
    # A setup that may read more can leave that in its cache.
    key = "\0".join([str(owner), *sorted(definition.allowed_paths)])
    return run.ctx.folder.setup_caches / sha256(os.fsencode(key)).hexdigest()[:16]
