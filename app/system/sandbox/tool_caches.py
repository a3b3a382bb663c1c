"""The caches of build tools, which the sandbox lets a run write."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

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


def _shared_caches() -> list[Path]:
    moved = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return [Path.home() / ".cache", *([moved] if moved.is_absolute() else [])]
