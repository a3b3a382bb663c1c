"""Decides on a connection from a sandbox and makes it, directly or through the user's own proxy."""

import asyncio
import socket
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

import anyio
import psutil
from anyio.abc import SocketStream
from python_socks import ProxyError
from python_socks.async_.anyio import Proxy

from app.core.permissions.network import Address, Destination, is_this_machine, why_never
from app.core.permissions.verdicts import Decision, Verdict
from app.system.sandbox.network.rules import NetworkRules

CONNECT_SECONDS = 30
# Behind a company's proxy, outside names often do not resolve at all.
LOOKUP_BEHIND_PROXY_SECONDS = 2
_PROXY_SCHEMES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}


class Blocked(Exception):
    """The rules do not allow the connection."""


@dataclass(frozen=True)
class Route:
    destination: Destination
    # Those that were checked. A second lookup could give others.
    addresses: Sequence[Address]
    upstream: str | None
    rules: NetworkRules

    async def connect(self) -> SocketStream:
        try:
            stream = await self._connect()
        except (OSError, ProxyError):
            self.rules.connected(self.destination, False)
            raise
        self.rules.connected(self.destination, True)
        return stream

    async def _connect(self) -> SocketStream:
        host, port = self.destination.host, self.destination.port
        if self.upstream:
            return await Proxy.from_url(self.upstream, rdns=True).connect(host, port, CONNECT_SECONDS)
        failure = OSError(f"{host} has no address")
        for address in self.addresses:
            try:
                with anyio.fail_after(CONNECT_SECONDS / min(len(self.addresses), 3)):
                    return await anyio.connect_tcp(address, port)
            except OSError as error:
                failure = error
        raise failure


async def route_to(destination: Destination, rules: NetworkRules, *, scheme: str) -> Route:
    """Reports the decision, and raises Blocked for a refusal."""
    decision = await asyncio.to_thread(rules.decide, destination)
    entry = None if decision.by == "policy" else destination.pattern
    route = Route(destination, (), None, rules)
    # A lookup sends the name out, so a host that is not allowed gets none.
    if decision.verdict is Verdict.ALLOW:
        upstream = _upstream_for(destination, scheme)
        route = Route(destination, await _look_up(destination, behind_proxy=bool(upstream)), upstream, rules)
        if never := next(filter(None, map(why_never, route.addresses)), None):
            decision, entry = Decision(Verdict.REFUSE, "level", never), None
        elif _reaches_this_machine(route) and not destination.is_named_in(rules.all_named):
            entry = destination.pattern if destination.is_loopback else str(destination)
            decision = Decision(Verdict.REFUSE, "level", f"{destination} is a service of this machine.")
    if decision.verdict is Verdict.ALLOW:
        rules.report(destination, decision, None)
        return route
    if not destination.matching(rules.optional_hosts):
        rules.report(destination, decision, entry)
    raise Blocked(decision.why)


def _upstream_for(destination: Destination, scheme: str) -> str | None:
    proxies = urllib.request.getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or destination.is_loopback or urllib.request.proxy_bypass(str(destination)):
        return None
    kind, _, rest = url.rpartition("://")
    return f"{_PROXY_SCHEMES.get(kind, kind or 'http')}://{rest}"


async def _look_up(destination: Destination, *, behind_proxy: bool) -> list[Address]:
    if destination.is_loopback:
        return [ip_address("127.0.0.1"), ip_address("::1")]
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(LOOKUP_BEHIND_PROXY_SECONDS if behind_proxy else CONNECT_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(
                destination.host, destination.port, type=socket.SOCK_STREAM
            )
        return list(dict.fromkeys(ip_address(address[0]) for *_, address in found))
    return []


def _reaches_this_machine(route: Route) -> bool:
    own = {
        ip_address(each.address.partition("%")[0])
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family in (socket.AF_INET, socket.AF_INET6)
    }
    return any(is_this_machine(address, own) for address in route.addresses)
