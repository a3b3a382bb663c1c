"""Serves one connection from a sandbox with tiny-proxy, under the sandbox's rules. TLS is never opened."""

import base64
import logging
import socket
from urllib.parse import unquote, urlsplit

import anyio
import h11
import python_socks
from tiny_proxy import AbstractProxy, HttpProxy, HttpProxyHandler, ProxyError, SocketStream

from app.core.limits import KIB
from app.core.permissions.network import Destination
from app.system.sandbox.network.outbound import Blocked, Route, route_to
from app.system.sandbox.network.rules import NetworkRules

LONGEST_HEAD = 64 * KIB
_NOT_FORWARDED = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")

# The library logs every dropped connection as an error. What matters is in the run's activity.
_log = logging.getLogger(__name__)
_log.setLevel(logging.CRITICAL)


async def serve(client: socket.socket, rules: NetworkRules, forwarded_port: int | None) -> None:
    async with await anyio.abc.SocketStream.from_socket(client) as stream:
        await _Handler(rules, forwarded_port).handle(stream)


class _Handler(HttpProxyHandler):
    def __init__(self, rules: NetworkRules, forwarded_port: int | None) -> None:
        super().__init__()
        self.logger, self._rules, self._port = _log, rules, forwarded_port

    def create_proxy(self, stream: SocketStream) -> AbstractProxy:
        return _Forward(self._port, self._rules) if self._port else _FilteringProxy(stream, self._rules)


class _Forward(AbstractProxy):
    def __init__(self, port: int, rules: NetworkRules) -> None:
        self._destination, self._rules = Destination("127.0.0.1", port), rules

    async def connect_to_remote(self) -> SocketStream:
        route = await route_to(self._destination, self._rules, scheme="tcp")
        return SocketStream(await route.connect())


class _FilteringProxy(HttpProxy):
    """Adds the rules, and plain HTTP: the library itself takes only CONNECT."""

    def __init__(self, stream: SocketStream, rules: NetworkRules) -> None:
        super().__init__(stream)
        self._rules = rules

    async def connect_to_remote(self) -> SocketStream:
        request = await self._read_request()
        is_tunnel, target = request.method == b"CONNECT", request.target.decode()
        destination = Destination.of(f"//{target}" if is_tunnel else target)
        if destination is None or not (is_tunnel or target.startswith("http://")):
            raise await self._refuse(400, "The request names no host that the proxy can read.")
        try:
            route = await route_to(destination, self._rules, scheme="https" if is_tunnel else "http")
            remote = SocketStream(await route.connect()) if is_tunnel else await _send_on(request, route)
        except Blocked as blocked:
            raise await self._refuse(403, f"Blocked by Dawnrun's sandbox. {blocked}") from None
        except (OSError, ValueError, python_socks.ProxyError) as error:
            raise await self._refuse(502, f"{destination} could not be reached: {error}.") from None
        if is_tunnel:
            await self.respond(200, "Connection established")
        return remote

    async def _read_request(self) -> h11.Request:
        parser = h11.Connection(h11.SERVER)
        parser.receive_data(await self.stream.receive_until(b"\r\n\r\n", LONGEST_HEAD) + b"\r\n\r\n")
        request = parser.next_event()
        assert isinstance(request, h11.Request), "a whole head either parses or raises"
        return request

    async def _refuse(self, status: int, why: str) -> ProxyError:
        # Of a refused tunnel, most clients show only the status line.
        line = " ".join(why.split()).encode("ascii", "replace")
        head = b"HTTP/1.1 %d %b\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        await self.stream.send(head % (status, line, len(line) + 1) + line + b"\n")
        return ProxyError(why)


async def _send_on(request: h11.Request, route: Route) -> SocketStream:
    """Sends a plain request's head. The connection then closes, since the next may be for another host."""
    url, upstream = urlsplit(request.target.decode()), urlsplit(route.upstream or "")
    host = str(route.destination).removesuffix(":80")
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = [each for each in request.headers.raw_items() if each[0].lower() not in _NOT_FORWARDED]
    headers = [(b"Host", host.encode()), *headers, (b"Connection", b"close")]
    if upstream.scheme == "http":
        # Companies' proxies seldom allow a tunnel to port 80.
        target = f"http://{host}{target}"
        if upstream.username:
            login = unquote(f"{upstream.username}:{upstream.password or ''}")
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode())))
        remote = SocketStream(await anyio.connect_tcp(upstream.hostname or "", upstream.port or 80))
    else:
        remote = SocketStream(await route.connect())
    head = h11.Request(method=request.method, target=target, headers=headers)
    await remote.send(h11.Connection(h11.CLIENT).send(head))
    return remote
