"""The caches of build tools, which the sandbox lets a run write."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from app.system.sandbox.toolchains import uv_pythons

# In the home folder, by the program that uses them.
TOOL_CACHES = {
    "npm": (".npm",),
    "bun": (".bun/install/cache",),
    "yarn": (".yarn/berry/cache",),
    "pnpm": (".local/share/pnpm/store", "Library/pnpm/store"),
    "cargo": (".cargo/registry", ".cargo/git"),
    "go": ("go/pkg/mod", "go/pkg/sumdb"),
    # A project's own Maven or Gradle wrapper needs only Java.
    "java": (
        ".m2/repository",
        ".m2/wrapper",
        ".gradle/caches",
        ".gradle/wrapper",
        ".gradle/daemon",
        ".gradle/native",
        ".gradle/.tmp",
    ),
    "dotnet": (".nuget/packages",),
    "xcrun": ("Library/Caches",),
}


def tool_caches() -> list[Path]:
    return [*_shared_caches(), *(Path.home() / name for names in TOOL_CACHES.values() for name in names)]


def create_tool_caches() -> None:
    """The sandbox can open only a folder that exists. Those of tools that the user lacks are left out."""
    names = [name for program, names in TOOL_CACHES.items() if shutil.which(program) for name in names]
    wanted = [Path.home() / name for name in names if sys.platform == "darwin" or "Library/" not in name]
    for folder in (*_shared_caches(), *wanted):
        with suppress(OSError):
            folder.mkdir(parents=True)


def redirected_state(environment: Mapping[str, str]) -> dict[str, str]:
    """Variables that move uv's state into the cache: its usual folder holds the user's own programs."""
    state = Path.home() / ".cache/dawnrun/uv"
    return {
        "UV_TOOL_DIR": str(state / "tools"),
        "UV_TOOL_BIN_DIR": str(state / "bin"),
        "UV_PYTHON_INSTALL_DIR": str(state / "python"),
        "UV_PYTHON_BIN_DIR": str(state / "bin"),
        "PATH": path_with_uv_pythons(environment),
    }


def path_with_uv_pythons(environment: Mapping[str, str]) -> str:
    """With its folder moved, uv finds the Pythons that it has installed only along PATH."""
    return os.pathsep.join([environment.get("PATH", os.defpath), *map(str, uv_pythons())])


def _shared_caches() -> list[Path]:
    moved = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return [Path.home() / ".cache", *([moved] if moved.is_absolute() else [])]
