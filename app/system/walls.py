"""A sandbox's rules, in the words of bubblewrap (Linux) and of sandbox-exec (macOS)."""

import os
from enum import Enum, auto
from pathlib import Path


class Access(Enum):
    WRITE = auto()
    READ = auto()
    NONE = auto()


# A folder comes before all that it contains, and in both walls a later rule overrides.
Rules = dict[Path, Access]


def bubblewrap_options(rules: Rules) -> list[str]:
    # No --die-with-parent: the keeper ends these processes, and gives them a SIGTERM first.
    options = ["--unshare-pid", "--unshare-ipc", "--new-session", "--cap-drop", "ALL"]
    options += ["--bind" if rules.get(Path("/")) is Access.WRITE else "--ro-bind", "/", "/"]
    options += ["--dev", "/dev", "--proc", "/proc"]
    present = {path: access for path, access in rules.items() if path.name and os.access(path, os.F_OK)}
    sealing = []
    # A mount point cannot be renamed.
    for path, access in sorted((dict.fromkeys(_movable_parents(present), Access.WRITE) | present).items()):
        name = str(path)
        if access is not Access.NONE:
            options += ["--bind-try" if access is Access.WRITE else "--ro-bind-try", name, name]
        elif path.is_dir():
            options += ["--tmpfs", name]
            # Only at the end, once the deeper rules have made their mount points in it.
            sealing += ["--remount-ro", name]
        else:
            options += ["--ro-bind", os.devnull, name]
    return options + sealing


def seatbelt_profile(rules: Rules) -> str:
    lines = [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev"))',
        "(deny appleevent-send lsopen job-creation)",
        "(deny signal)",
        "(allow signal (target same-sandbox))",
    ]
    for path, access in rules.items():
        inside = f"(subpath {_quoted(path)})"
        # Metadata stays readable, or no path through a hidden folder could be resolved.
        lines.append(f"({'deny' if access is Access.NONE else 'allow'} file-read-data {inside})")
        lines.append(f"({'allow' if access is Access.WRITE else 'deny'} file-write* {inside})")
        if access is Access.NONE:
            lines.append(f"(deny network-outbound (remote unix-socket {inside}))")
    lines += [f"(deny file-write-unlink (literal {_quoted(path)}))" for path in _movable_parents(rules)]
    return "\n".join(lines)


def _movable_parents(rules: Rules) -> list[Path]:
    """Writable folders above a protected path: renaming one would move it out from under its rule."""
    parents = {up for path, access in rules.items() if access is not Access.WRITE for up in path.parents}
    return sorted(parent for parent in parents if parent.name and _access(parent, rules) is Access.WRITE)


def _access(path: Path, rules: Rules) -> Access:
    return next((rules[nearest] for nearest in (path, *path.parents) if nearest in rules), Access.READ)


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
