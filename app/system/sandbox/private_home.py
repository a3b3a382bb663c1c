"""The home folder that a strict run has in place of the user's. Every tool keeps its cache there."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.system.folders import remove_folder
from app.system.sandbox import package_settings, toolchains
from app.system.untrusted_folder import UntrustedFolder

PNPM_STORE = ".local/share/pnpm/store"
# Large, and read only while installing.
DOWNLOAD_CACHES = (
    ".bun/install/cache",
    ".npm",
    PNPM_STORE,
    *(
        f"{caches}/{tool}"
        for caches in (".cache", "Library/Caches")
        for tool in ("pip", "pypoetry", "uv", "yarn")
    ),
)


def furnish(home: Path, *, seen_at: Path, workspace: Path, allowed: Iterable[Path]) -> list[Path]:
    """Gives a home the user's settings and links to what it may read. Returns the certificates they name."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder, files = UntrustedFolder(home), package_settings.copies()
    files[".gitconfig"] = package_settings.git_settings(workspace)
    # Left to itself, pnpm makes a store in the worktree, because it cannot link from the home folder.
    store = seen_at / PNPM_STORE
    for name, line in (
        (package_settings.PNPM_SETTINGS, f"store-dir={store}"),
        (package_settings.PNPM_YAML_SETTINGS, f'storeDir: "{store}"'),
    ):
        files[name] = f"{files.get(name, '')}\n{line}\n"
    for name, text in files.items():
        folder.write(name, text.encode())
    # Deepest first, so that a link to a folder replaces those inside it.
    for path in sorted({*toolchains.version_managers(), *allowed}, reverse=True):
        if path.is_relative_to(Path.home()) and path != Path.home() and os.path.lexists(path):
            folder.link(str(path.relative_to(Path.home())), path)
    return [path for text in files.values() for path in package_settings.certificates_in(text)]


def copy_home(source: Path, target: Path, *, with_downloads: bool) -> None:
    """Replaces one home folder with a copy of another. The copy shares no file with it."""
    remove_folder(target)
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not source.is_dir():
        return
    left_out = [] if with_downloads else [source / name for name in DOWNLOAD_CACHES]
    # Both clone a file where the file system can.
    options = ["-Rpc"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]
    for folder, entries in _entries(source, left_out):
        (into := target / folder.relative_to(source)).mkdir(exist_ok=True)
        if entries:
            done = subprocess.run(["/bin/cp", *options, *entries, into], env={}, capture_output=True)
            if done.returncode:
                raise OSError(done.stderr.decode(errors="replace").strip()[-300:])


def _entries(folder: Path, left_out: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yields each folder that is copied in part, with its entries that are copied whole."""
    kept = [entry for entry in folder.iterdir() if entry not in left_out]
    split = [
        entry
        for entry in kept
        if not entry.is_symlink() and any(entry in each.parents and each.exists() for each in left_out)
    ]
    yield folder, [entry for entry in kept if entry not in split]
    for entry in split:
        yield from _entries(entry, left_out)
