"""Finds out whether the sandbox can start on this machine, and what would let it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.bubblewrap import bubblewrap_options, bubblewrap_program
from app.system.sandbox.rules import Access, Rules, access_to, real_rules, service_sockets
from app.system.sandbox.seatbelt import seatbelt_profile

APPARMOR_STEPS = (
    "On Ubuntu, run `sudo apt install apparmor-profiles`, "
    "`sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/` and "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
INSTALL_COMMANDS = {
    "apt-get": "sudo apt-get install bubblewrap",
    "dnf": "sudo dnf install bubblewrap",
    "pacman": "sudo pacman -S bubblewrap",
    "zypper": "sudo zypper install bubblewrap",
    "apk": "sudo apk add bubblewrap",
    "nix-env": "nix-env -iA nixpkgs.bubblewrap",
}


@dataclass(frozen=True)
class SandboxStatus:
    # Whether the sandbox starts here. If not, `fix` says what to do.
    enforced: bool
    name: str | None
    fix: str | None

    @property
    def can_mount(self) -> bool:
        return self.name == "bubblewrap"


@cache
def sandbox_status() -> SandboxStatus:
    """Tries the sandbox once: being installed does not mean that the system allows it."""
    name = "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"
    try:
        cause = _why_it_fails(_offline_prefix({}))
    except (OSError, subprocess.TimeoutExpired):
        return SandboxStatus(False, None, f"{name} is missing. {_how_to_install()}, and restart Dawnrun.")
    if cause is None:
        return SandboxStatus(True, name, None)
    fix = (
        "Start Dawnrun outside any other sandbox."
        if sys.platform == "darwin"
        else f"Allow it to create user and network namespaces, and restart Dawnrun. {APPARMOR_STEPS}"
    )
    return SandboxStatus(False, None, f"{name} cannot run here ({cause}). {fix}")


def require_sandbox() -> None:
    if fix := sandbox_status().fix:
        raise RunFailed(
            Reason.SANDBOX_UNAVAILABLE,
            f"The sandbox cannot start, so nothing was run. {fix} Or turn the automation's sandbox off.",
        )


@cache
def can_nest() -> bool:
    """Returns whether an agent's own sandbox can start inside this one. On macOS it never can."""
    prefix = _offline_prefix({})
    inner = [bubblewrap_program(), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--"]
    try:
        return _why_it_fails([*prefix, *(prefix if sys.platform == "darwin" else inner)]) is None
    except (OSError, subprocess.TimeoutExpired):
        return False


def offline_and_read_only(argv: Sequence[str], *, reading: Iterable[Path]) -> list[str]:
    """Wraps one of the user's own programs, for when it must handle what a run wrote.

    It can read the user's files, where it may have keys, but can neither write nor send anything.
    On a machine with no sandbox it runs as it is.
    """
    if not sandbox_status().enforced:
        return list(argv)
    # Sockets come and go there, and one that has gone cannot be covered, so the whole folder is.
    temporary = [] if sys.platform == "darwin" else [Path(tempfile.gettempdir())]
    shown = [*reading, Path.home(), *map(Path, os.get_exec_path())]
    rules = real_rules({Access.EMPTY: temporary, Access.READ: shown})
    sockets = [each for each in service_sockets() if access_to(each.resolve(), rules) is Access.READ]
    return [*_offline_prefix(dict(sorted((rules | real_rules({Access.NONE: sockets})).items()))), *argv]


def _offline_prefix(rules: Rules) -> list[str]:
    if sys.platform == "darwin":
        temporary = real_rules({Access.WRITE: [Path(tempfile.gettempdir())]})
        return ["/usr/bin/sandbox-exec", "-p", seatbelt_profile(temporary | rules, ports=())]
    return [bubblewrap_program(), *bubblewrap_options(rules), "--setenv", "TMPDIR", "/dev/shm", "--"]


def _why_it_fails(prefix: Sequence[str]) -> str | None:
    argv = [*prefix, "/bin/sh", "-c", ":"]
    trial = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    return trial.stderr.decode(errors="replace").strip() if trial.returncode else None


def _how_to_install() -> str:
    commands = (command for manager, command in INSTALL_COMMANDS.items() if shutil.which(manager))
    return f"Run `{command}`" if (command := next(commands, None)) else "Install it with your package manager"
