"""Decides on a connection from a sandbox and makes it, directly or through the user's own proxy."""

import asyncio
import socket
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

import h11
import psutil
from python_socks import ProxyError
from python_socks.async_.asyncio import Proxy

from app.core.permissions.actions import Decision, Verdict
from app.core.permissions.network import Address, Destination, is_this_machine, why_never
from app.system.sandbox.network.rules import NetworkRules

CONNECT_SECONDS = 30
# Behind a company's proxy, outside names often do not resolve at all.
LOOKUP_BEHIND_PROXY_SECONDS = 2
_PROXY_SCHEMES = {"": "http", "socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}
_PROXY_PORTS = {"http": 80, "socks4": 1080, "socks5": 1080}


class Refused(Exception):
    """A request that is not passed on, with the HTTP status to answer it with."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


@dataclass(frozen=True)
class Route:
    destination: Destination
    # Those that were checked. A second lookup could give others.
    addresses: Sequence[Address]
    # The user's own proxy.
    upstream: str | None
    rules: NetworkRules

    async def connect(self, *, to_proxy: bool = False) -> socket.socket:
        """Connects to the destination, or only as far as the user's proxy."""
        host, port = self.destination.host, self.destination.port
        with self.reporting_failure():
            if to_proxy:
                proxy = Destination.of(self.upstream or "") or self.destination
                return await _connect(await _look_up(proxy, CONNECT_SECONDS), proxy.port)
            if self.upstream:
                made = await Proxy.from_url(self.upstream, rdns=True).connect(host, port, CONNECT_SECONDS)
            else:
                made = await _connect(self.addresses, port)
        self.rules.connected(self.destination, True)
        return made

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ProxyError, h11.RemoteProtocolError) as error:
            self.rules.connected(self.destination, False)
            cause = str(error) or "it timed out"
            raise Refused(502, f"Could not connect to {self.destination}: {cause}.") from None


async def route_to(destination: Destination, rules: NetworkRules, *, scheme: str) -> Route:
    """Judges the destination and reports the decision. Raises Refused unless it is allowed."""
    decision = await asyncio.to_thread(rules.decide, destination)
    entry = None if decision.by == "policy" else destination.pattern
    # A lookup sends the name out, so a host that is not allowed gets none.
    if decision.verdict is Verdict.ALLOW:
        proxy = _users_proxy(destination, scheme)
        addresses = await _look_up(destination, LOOKUP_BEHIND_PROXY_SECONDS if proxy else CONNECT_SECONDS)
        is_here = _any_is_this_machine(addresses)
        upstream = _usable(proxy) if proxy and not is_here else None
        if never := next(filter(None, map(why_never, addresses)), None):
            decision, entry = Decision(Verdict.REFUSE, "level", never), None
        elif is_here and not destination.is_named_in(rules.all_named):
            entry = destination.pattern if destination.is_loopback else str(destination)
            decision = Decision(Verdict.REFUSE, "level", f"{destination} is a service of this machine.")
        elif proxy and not (is_here or upstream):
            # Not its address, which may hold a password.
            why = f"Your {scheme}_proxy or all_proxy cannot be used. Give an http:// or socks5:// address."
            decision, entry = Decision(Verdict.REFUSE, "level", why), None
        else:
            rules.report(destination, decision, None)
            return Route(destination, addresses, upstream, rules)
    if not destination.matching(rules.optional_hosts):
        rules.report(destination, decision, entry)
    raise Refused(403, f"Blocked by Dawnrun's sandbox. {decision.why}")


def _users_proxy(destination: Destination, scheme: str) -> str | None:
    proxies = urllib.request.getproxies()
    return (
        None if urllib.request.proxy_bypass(str(destination)) else proxies.get(scheme) or proxies.get("all")
    )


def _usable(proxy: str) -> str | None:
    """Returns the proxy's address with its scheme and port spelled out, or None if it cannot be used."""
    scheme, _, rest = proxy.strip().rpartition("://")
    scheme = _PROXY_SCHEMES.get(scheme.lower(), scheme.lower())
    with suppress(ValueError, KeyError):
        url, usual_port = urlsplit(f"//{rest}"), _PROXY_PORTS[scheme]
        if url.hostname:
            return f"{scheme}://{url.netloc}" + ("" if url.port else f":{usual_port}")
    return None


async def _look_up(destination: Destination, seconds: float) -> list[Address]:
    if destination.is_loopback:
        return [ip_address("127.0.0.1"), ip_address("::1")]
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(seconds):
            found = await asyncio.get_running_loop().getaddrinfo(
                destination.host, destination.port, type=socket.SOCK_STREAM
            )
        return list(dict.fromkeys(ip_address(address[0]) for *_, address in found))
    return []


async def _connect(addresses: Sequence[Address], port: int) -> socket.socket:
    failures = []
    for address in addresses:
        try:
            with ExitStack() as unless_connected:
                family = socket.AF_INET if address.version == 4 else socket.AF_INET6
                (connection := unless_connected.enter_context(socket.socket(family))).setblocking(False)
                async with asyncio.timeout(CONNECT_SECONDS / min(len(addresses), 3)):
                    await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
                unless_connected.pop_all()
                return connection
        except OSError as error:
            failures.append(error)
    raise failures[0] if failures else OSError("its name was not found")


def _any_is_this_machine(addresses: Sequence[Address]) -> bool:
    own = {
        ip_address(each.address.partition("%")[0])
        for of_interface in psutil.net_if_addrs().values()
        for each in of_interface
        if each.family in (socket.AF_INET, socket.AF_INET6)
    }
    return any(is_this_machine(address, own) for address in addresses)
