"""The strict sandbox: it hides the user's files, has its own home and loopback, and never runs open."""

import os
import pwd
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from app.core.permissions.network import loopback_ports
from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.bubblewrap import bubblewrap_options, link_options, mount_options
from app.system.sandbox.network import listen
from app.system.sandbox.network.gateway import PROXY_PORT, Gateway
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.rules import Access, Rules, access_to
from app.system.sandbox.sandbox import Sandbox, bubblewrap_program, sandbox_status, ways_out
from app.system.sandbox.seatbelt import strict_seatbelt_profile
from app.system.sandbox.variables import sandbox_variables

# Other users' homes, other disks, and the sockets of this machine's services.
PRIVATE_PLACES = ("/home", "/root", "/Users", "/mnt", "/media", "/Volumes", "/run", "/var/run")
# NixOS keeps the system's programs here.
SYSTEM_IN_PRIVATE_PLACES = (Path("/run/current-system"),)


@dataclass(frozen=True, kw_only=True)
class StrictSandbox(Sandbox):
    home: Path
    # The path at which the home folder appears. It differs from `home` only with bubblewrap.
    home_seen_at: Path
    gateway: Gateway
    network: NetworkRules = field(default_factory=NetworkRules)
    # Readable if they lie in a hidden place. A rule that the run has for a path outranks these.
    shown: tuple[Path, ...] = ()
    # Like `mounts`, for the sandbox's own use.
    replaced: Mapping[Path, Path] = field(default_factory=dict)

    def wrap(self, argv: Sequence[str], *, cwd: Path) -> list[str]:
        require_strict_sandbox()
        return [*self._prefix(cwd), *argv]

    def rules(self) -> Rules:
        own = _real(
            {
                Access.WRITE: (self.home, *self.writable),
                Access.READ: (
                    *self.read_only,
                    *([self.home_seen_at] if self.home_seen_at != self.home else []),
                ),
                Access.NONE: self.hidden,
            }
        )
        places = _real({Access.EMPTY: _temporary_space(), Access.NONE: private_places()})
        rules = own | places
        for path in sorted(
            {Path(os.path.realpath(each)) for each in (*self.shown, *SYSTEM_IN_PRIVATE_PLACES)}
        ):
            # Nothing uncovers a private place as a whole, or any part of what the run itself hides.
            nearest = next((each for each in (path, *path.parents) if each in rules), None)
            if nearest in places and nearest != path and own.get(nearest) is not Access.NONE:
                rules[path] = Access.READ
        for path in _real({Access.NONE: (*ways_out(), *_listening_sockets())}):
            if access_to(path, rules) is Access.READ:
                rules[path] = Access.NONE
        return dict(sorted(rules.items()))

    def _prefix(self, cwd: Path) -> list[str]:
        ports = [port for port in loopback_ports(self.network.all_named) if port != PROXY_PORT]
        return self._seatbelt(ports) if sys.platform == "darwin" else self._bubblewrap(cwd, ports)

    def _bubblewrap(self, cwd: Path, ports: list[int]) -> list[str]:
        gateway = self.gateway.open_socket(self.network)
        rules = dict(sorted((self.rules() | {gateway.resolve(): Access.READ}).items()))
        links = link_options((cwd, Path.home(), *self.shown, *self.writable, *self.read_only), rules)
        mounts = {self.home_seen_at: self.home, **self.replaced, **self.mounts}
        variables = sandbox_variables(home=str(self.home_seen_at), temporary="/tmp", proxy_port=PROXY_PORT)
        return [
            bubblewrap_program(),
            "--unshare-net",
            *bubblewrap_options(rules, links),
            *mount_options(mounts, rules),
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *("--chdir", os.path.realpath(cwd), "--"),
            *(sys.executable, "-I", "-S", listen.__file__, str(gateway.resolve())),
            ",".join(map(str, [PROXY_PORT, *ports])),
        ]

    def _seatbelt(self, ports: list[int]) -> list[str]:
        proxy_port = self.gateway.open_port(self.network)
        with suppress(FileExistsError):
            (temporary := self.home / "tmp").mkdir()
        variables = sandbox_variables(home=str(self.home), temporary=str(temporary), proxy_port=proxy_port)
        profile = strict_seatbelt_profile(self.rules(), [proxy_port, *ports])
        assignments = (f"{name}={value}" for name, value in variables.items())
        return ["/usr/bin/sandbox-exec", "-p", profile, "/usr/bin/env", *assignments]


def require_strict_sandbox() -> None:
    status = sandbox_status()
    if not status.can_be_strict:
        raise RunFailed(
            Reason.SANDBOX_UNAVAILABLE, f"The strict sandbox cannot start, so nothing was run. {status.fix}"
        )


def private_places() -> list[Path]:
    homes = [Path.home()]
    with suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    # An account without a home folder often has / in its place.
    return [path for path in (*homes, *map(Path, PRIVATE_PLACES)) if path.name]


def _temporary_space() -> list[Path]:
    return [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir())]


def _listening_sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a Unix socket."""
    with suppress(OSError):
        lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
        names = {line.split(maxsplit=7)[-1] for line in lines}
        yield from (Path(name) for name in names if name.startswith("/"))


def _real(groups: Mapping[Access, Sequence[Path]]) -> Rules:
    return {Path(os.path.realpath(path)): access for access, paths in groups.items() for path in paths}
