"""Turns a sandbox's rules into options for bubblewrap, on Linux."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from app.system.sandbox.rules import Access, Rules, access_to, is_hidden, movable_parents


def bubblewrap_program() -> str:
    # The system's own comes first: PATH may lead through a folder that a run can write.
    return shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap") or "bwrap"


def bubblewrap_options(rules: Rules, links: Sequence[str] = ()) -> list[str]:
    # No --die-with-parent: the keeper ends these processes, and gives them a SIGTERM first.
    options = ["--unshare-pid", "--unshare-ipc", "--unshare-net", "--new-session", "--cap-drop", "ALL"]
    options += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    present = {path: access for path, access in rules.items() if path.name and os.access(path, os.F_OK)}
    sealing = []
    # A mount point cannot be renamed.
    for path, access in sorted((dict.fromkeys(movable_parents(present), Access.WRITE) | present).items()):
        name = str(path)
        if access is Access.EMPTY:
            options += ["--tmpfs", name]
        elif access is not Access.NONE:
            options += ["--bind-try" if access is Access.WRITE else "--ro-bind-try", name, name]
        elif path.is_dir():
            options += ["--tmpfs", name]
            # Only at the end, once the deeper rules have made their mount points in it.
            sealing += ["--remount-ro", name]
        else:
            options += ["--ro-bind", os.devnull, name]
    return [*options, *links, *sealing]


def link_options(paths: Iterable[Path], rules: Rules) -> list[str]:
    """Rules name real paths, so the links that lead to them through a hidden folder are made again."""
    links, waiting, seen = dict[Path, Path](), set(paths), set[Path]()
    while waiting:
        seen.add(path := waiting.pop())
        leads_to = {path.parent}
        if os.path.islink(path):  # noqa: PTH114 (a name of any length)
            link = Path(os.path.realpath(path.parent), path.name)
            links[link] = link.readlink()
            leads_to.add(link.parent / links[link])
        waiting |= leads_to - seen
    hidden = sorted(link for link in links if is_hidden(link, rules))
    return [word for link in hidden for word in ("--symlink", str(links[link]), str(link))]


def mount_options(mounts: Mapping[Path, Path], rules: Rules) -> Iterator[str]:
    """Shows each source at another path, with the access that the source has under the rules."""
    for path, source in mounts.items():
        option = "--bind" if access_to(source, rules) is Access.WRITE else "--ro-bind"
        yield from (option, str(source), str(path))
