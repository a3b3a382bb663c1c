"""The sandbox: it hides the user's files, has its own home and loopback, and never runs open."""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from app.core.permissions.network import Destination, loopback_ports, opens_every_local_port
from app.system.sandbox.availability import require_sandbox
from app.system.sandbox.bubblewrap import bubblewrap_options, bubblewrap_program, link_options, mount_options
from app.system.sandbox.network import listen
from app.system.sandbox.network.gateway import MOST_LISTENERS, PROXY_PORT, Gateway
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.rules import (
    SYSTEM_IN_PRIVATE_PLACES,
    Access,
    Rules,
    access_to,
    listening_ports,
    private_places,
    real_rules,
    service_sockets,
    temporary_space,
)
from app.system.sandbox.seatbelt import seatbelt_profile
from app.system.sandbox.toolchains import sandbox_variables


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """What a command may use. Of the rules for a path and its folders, the deepest holds."""

    home: Path
    # The path at which the home folder appears. It differs from `home` only with bubblewrap.
    home_seen_at: Path
    gateway: Gateway
    network: NetworkRules = field(default_factory=NetworkRules)
    # Dawnrun's own, which stays closed where `network` opens every local port.
    server: Destination | None = None
    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    # Dawnrun's own folders, which nothing in `shown` uncovers.
    hidden: tuple[Path, ...] = ()
    # The user's, hidden as their home folder is.
    private: tuple[Path, ...] = ()
    # Readable if they lie in a private place. A rule that the run has for a path outranks these.
    shown: tuple[Path, ...] = ()
    # Paths that show another in their place, with that one's access. Only bubblewrap can do this.
    mounts: Mapping[Path, Path] = field(default_factory=dict)

    def also(self, **paths: Iterable[Path]) -> "Sandbox":
        """Returns it with more paths in the named groups, such as `writable`."""
        groups: dict[str, Any] = {name: (*getattr(self, name), *more) for name, more in paths.items()}
        return replace(self, **groups)

    def wrap(self, argv: Sequence[str], *, cwd: Path) -> list[str]:
        """Returns the command that runs `argv` inside the sandbox."""
        require_sandbox()
        return [*(self._seatbelt() if sys.platform == "darwin" else self._bubblewrap(cwd)), *argv]

    def rules(self) -> Rules:
        mount_point = [self.home_seen_at] if self.home_seen_at != self.home else []
        own = real_rules(
            {
                Access.WRITE: (self.home, *self.writable),
                Access.READ: (*self.read_only, *mount_point),
                Access.NONE: self.hidden,
            }
        )
        places = real_rules(
            {Access.NONE: (*private_places(), *self.private), Access.EMPTY: temporary_space()}
        )
        rules = own | places
        for path in real_rules({Access.READ: (*self.shown, *SYSTEM_IN_PRIVATE_PLACES)}):
            # Nothing uncovers a private place as a whole, or any part of what the run itself hides.
            nearest = next((each for each in (path, *path.parents) if each in rules), None)
            if nearest in places and nearest != path and own.get(nearest) is not Access.NONE:
                rules[path] = Access.READ
        for path in real_rules({Access.NONE: service_sockets()}):
            if access_to(path, rules) is Access.READ:
                rules[path] = Access.NONE
        return dict(sorted(rules.items()))

    def _bubblewrap(self, cwd: Path) -> list[str]:
        network = replace(self.network, named=(*self.network.named, *self._local_services()))
        ports = [port for port in loopback_ports(network.all_named) if port != PROXY_PORT]
        gateway = self.gateway.open_socket(network)
        rules = dict(sorted((self.rules() | {gateway.resolve(): Access.READ}).items()))
        links = link_options((cwd, Path.home(), *self.shown, *self.writable, *self.read_only), rules)
        variables = sandbox_variables(home=str(self.home_seen_at), temporary="/tmp", proxy_port=PROXY_PORT)
        return [
            bubblewrap_program(),
            *bubblewrap_options(rules, links),
            *mount_options({self.home_seen_at: self.home, **self.mounts}, rules),
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *("--chdir", os.path.realpath(cwd), "--"),
            *(sys.executable, "-I", "-S", listen.__file__, str(gateway.resolve())),
            ",".join(map(str, [PROXY_PORT, *ports])),
        ]

    def _local_services(self) -> list[str]:
        """Returns this machine's ports in use, which are forwarded where every local port is allowed."""
        if not opens_every_local_port(self.network.named):
            return []
        services = (Destination("127.0.0.1", port) for port in sorted(listening_ports()) if port >= 1024)
        # Each takes a listener for IPv4 and one for IPv6.
        return [str(each) for each in services if each != self.server][: MOST_LISTENERS // 4]

    def _seatbelt(self) -> list[str]:
        proxy_port = self.gateway.open_port(self.network)
        # Its path is short, since programs make sockets in it.
        temporary = Path(tempfile.mkdtemp(dir=self.gateway.folder)).resolve()
        variables = sandbox_variables(home=str(self.home), temporary=str(temporary), proxy_port=proxy_port)
        profile = seatbelt_profile(
            self.also(writable=[temporary]).rules(),
            [proxy_port, *loopback_ports(self.network.all_named)],
            every_port=opens_every_local_port(self.network.named),
            closed=[self.server.port] if self.server else [],
        )
        assignments = (f"{name}={value}" for name, value in variables.items())
        return ["/usr/bin/sandbox-exec", "-p", profile, "/usr/bin/env", *assignments]
