"""Which hosts and addresses a strict run may connect to."""

import re
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# As an entry of `allowed_hosts`, it opens all of this machine's loopback but Dawnrun's own port.
EVERY_LOCAL_PORT = "127.0.0.1:*"
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
# Instance metadata services that lie outside the link-local ranges: AWS over IPv6, and Alibaba Cloud.
_METADATA_ADDRESSES = (ip_address("fd00:ec2::254"), ip_address("100.100.100.200"))


@dataclass(frozen=True)
class Destination:
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Destination | None":
        """Reads an address such as `https://host/path` or `//host:port`. None if it names no valid host."""
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").rstrip("."), parts.port or _DEFAULT_PORTS.get(parts.scheme)
        except ValueError:
            return None
        return cls(host, port) if port and re.fullmatch(r"[a-z0-9_.:-]{1,253}", host) else None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in LOOPBACK_NAMES

    @property
    def pattern(self) -> str:
        """The entry of `allowed_hosts` that allows it."""
        if self.is_loopback:
            return f"127.0.0.1:{self.port}"
        return self.host if self.port in (80, 443) else str(self)

    def matching(self, patterns: Iterable[str]) -> str | None:
        """Returns the first pattern that allows it. One with no port allows any, except on loopback."""
        return next((each for each in patterns if self._matches(each.strip().lower())), None)

    def is_named_in(self, patterns: Collection[str]) -> bool:
        """Returns whether a pattern gives exactly this host and port."""
        is_local = self.is_loopback and self.port in loopback_ports(patterns)
        return is_local or any(Destination.of(f"//{each}") == self for each in patterns)

    def _matches(self, pattern: str) -> bool:
        if self.is_named_in([pattern]):
            return True
        if self.is_loopback:
            return opens_every_local_port([pattern])
        return fnmatchcase(self.host, pattern) or fnmatchcase(str(self), pattern)


def opens_every_local_port(patterns: Iterable[str]) -> bool:
    return any(each.strip().lower() in (EVERY_LOCAL_PORT, "localhost:*") for each in patterns)


def loopback_ports(patterns: Iterable[str]) -> list[int]:
    """Returns the ports of this machine that the patterns name."""
    named = filter(None, (Destination.of(f"//{each}") for each in patterns))
    return sorted({each.port for each in named if each.is_loopback})


def why_never(address: Address) -> str | None:
    """Returns why no allow-list can open the address, or None if one can."""
    address = _unmapped(address)
    if address.is_link_local or address in _METADATA_ADDRESSES:
        return f"{address} is a link-local or metadata address, which no run may reach."
    return f"{address} is a multicast address, which no run may reach." if address.is_multicast else None


def is_this_machine(address: Address, own: Container[Address]) -> bool:
    address = _unmapped(address)
    # Linux takes 0.0.0.0 to mean this machine.
    return address.is_loopback or address.is_unspecified or address in own


def _unmapped(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
