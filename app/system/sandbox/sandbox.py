"""Wraps a command in the operating system's sandbox, and finds out whether that works here."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from app.system.sandbox.bubblewrap import bubblewrap_options, mount_options
from app.system.sandbox.rules import Access, Rules
from app.system.sandbox.seatbelt import seatbelt_profile
from app.system.sandbox.tool_caches import tool_caches

APPARMOR_STEPS = (
    "On Ubuntu, run `sudo apt install apparmor-profiles`, "
    "`sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/` and "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)


@dataclass(frozen=True)
class Sandbox:
    """All is read-only but temporary space, tool caches and `writable`. The deepest rule wins."""

    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    # Paths that show another path in their place, or nothing. Only bubblewrap can do this.
    mounts: Mapping[Path, Path | None] = field(default_factory=dict)

    def wrap(self, argv: Sequence[str], *, cwd: Path) -> list[str]:
        """The command inside the sandbox, or as it is where this machine has none."""
        return [*self._prefix(cwd), *argv] if sandbox_status().enforced else list(argv)

    def rules(self) -> Rules:
        """Real paths, shallowest first. Of two rules for one path, the stricter holds."""
        groups = {
            Access.WRITE: (*_temporary_space(), *tool_caches(), *self.writable),
            Access.READ: (*_runtime_programs(), *self.read_only),
            Access.NONE: (*ways_out(), *self.hidden),
        }
        rules = {Path(os.path.realpath(path)): access for access, paths in groups.items() for path in paths}
        return dict(sorted(rules.items()))

    def _prefix(self, cwd: Path) -> list[str]:
        if sys.platform == "darwin":
            return ["/usr/bin/sandbox-exec", "-p", seatbelt_profile(self.rules())]
        rules = self.rules()
        options = [*bubblewrap_options(rules), *mount_options(self.mounts, rules)]
        return [bubblewrap_program(), *options, "--chdir", os.path.realpath(cwd), "--"]


@dataclass(frozen=True)
class MountsOnly(Sandbox):
    """Restricts nothing, for a run with full permissions."""

    def _prefix(self, cwd: Path) -> list[str]:
        options = mount_options(self.mounts, {Path("/"): Access.WRITE})
        return [
            bubblewrap_program(),
            "--dev-bind",
            "/",
            "/",
            *options,
            "--chdir",
            os.path.realpath(cwd),
            "--",
        ]


@dataclass(frozen=True)
class SandboxStatus:
    enforced: bool
    name: str | None
    # Given also where only the strict sandbox does not work.
    fix: str | None

    @property
    def can_mount(self) -> bool:
        return self.enforced and self.name == "bubblewrap"

    @property
    def can_be_strict(self) -> bool:
        return self.enforced and self.fix is None


@cache
def sandbox_status() -> SandboxStatus:
    """Tries the sandbox once: being installed does not mean that the system allows it."""
    name = "sandbox-exec" if sys.platform == "darwin" else "bubblewrap"
    program, *options = Sandbox()._prefix(Path("/"))
    own_network = [] if sys.platform == "darwin" else ["--unshare-net"]
    try:
        if (strict_cause := _why_it_fails([program, *own_network, *options])) is None:
            return SandboxStatus(True, name, None)
        cause = _why_it_fails([program, *options])
    except (OSError, subprocess.TimeoutExpired):
        fix = (
            f"{name} is missing or does not start. Install it with your package manager and restart Dawnrun."
        )
        return SandboxStatus(False, None, fix)
    if sys.platform == "darwin":
        fix = f"{name} cannot run here ({cause}). Start Dawnrun outside any other sandbox."
        return SandboxStatus(False, None, fix)
    kind = "network" if cause is None else "user"
    fix = (
        f"{name} cannot create a {kind} namespace here ({cause or strict_cause}). "
        f"Allow that, and restart Dawnrun. {APPARMOR_STEPS}"
    )
    return SandboxStatus(cause is None, name if cause is None else None, fix)


@cache
def can_nest() -> bool:
    """Returns whether an agent's own sandbox can start inside this one. On macOS it never can."""
    prefix = Sandbox()._prefix(Path("/"))
    inner = [bubblewrap_program(), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--"]
    try:
        return _why_it_fails([*prefix, *(prefix if sys.platform == "darwin" else inner)]) is None
    except (OSError, subprocess.TimeoutExpired):
        return False


def _why_it_fails(prefix: Sequence[str]) -> str | None:
    argv = [*prefix, "/bin/sh", "-c", ":"]
    trial = subprocess.run(argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    return trial.stderr.decode(errors="replace").strip() if trial.returncode else None


def bubblewrap_program() -> str:
    # The system's own comes first: PATH may lead through a folder that a run can write.
    return shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap") or "bwrap"


def _temporary_space() -> list[Path]:
    return [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir())]


def _runtime_folders() -> list[Path]:
    return [Path(f"/run/user/{os.getuid()}"), *_named_by("XDG_RUNTIME_DIR")]


def _runtime_programs() -> list[Path]:
    # fnm puts `node` on PATH through the runtime folder, which is otherwise hidden.
    return [folder / "fnm_multishells" for folder in _runtime_folders()]


def ways_out() -> Iterator[Path]:
    """Sockets whose listeners run commands outside the sandbox. Read-only does not stop a connection."""
    yield from _runtime_folders()
    yield from map(Path, ("/run/dbus", "/run/systemd/private", "/run/screen", f"/tmp/tmux-{os.getuid()}"))
    yield from map(Path, ("/run/docker.sock", "/run/podman", "/run/containerd", "/tmp/.X11-unix"))
    yield from Path("/run/systemd").glob("io.systemd.*")
    # Docker Desktop listens in the home folder, and WSL starts Windows programs through /run/WSL.
    yield from (Path.home() / ".docker" / folder / "docker.sock" for folder in ("desktop", "run"))
    yield from map(Path, ("/var/run/docker.sock", "/run/WSL"))
    if (docker := os.environ.get("DOCKER_HOST", "")).startswith("unix:///"):
        yield Path(docker.removeprefix("unix://"))
    for address in os.environ.get("DBUS_SESSION_BUS_ADDRESS", "").split(";"):
        if address.startswith("unix:path="):
            yield Path(address.removeprefix("unix:path=").partition(",")[0])


def _named_by(variable: str) -> list[Path]:
    path = Path(os.environ.get(variable, ""))
    return [path] if path.is_absolute() else []
