"""Serves one connection from a sandbox: a forwarded port, a tunnel, or a request that may need a key."""

import asyncio
import base64
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

import h11
import truststore

from app.core.limits import KIB
from app.core.permissions.network import Destination
from app.system.sandbox.network.outbound import Refused, Route, route_to
from app.system.sandbox.network.rules import ModelKey, NetworkRules

# Longer than a model thinks before its first word. Each connection takes one of the gateway's places.
IDLE_SECONDS = 900
LONGEST_HEAD = 64 * KIB
_ONE_HOP = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-connection", b"proxy-authorization")
_CLOSE = (b"Connection", b"close")
# A server might repeat any other header in its reply.
KEY_HEADER = re.compile(rb"(?i)authorization|[\w-]*api-?key")
# Those that agents read, besides the SSL_CERT_FILE and SSL_CERT_DIR that OpenSSL does.
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")


@dataclass
class _Peer:
    """One end of a connection. Whatever either end sends puts off the idle limit that they share."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    idle: asyncio.Timeout
    http: h11.Connection

    async def read(self) -> bytes:
        data = await self.reader.read(256 * KIB)
        self.idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)
        return data

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def receive(self) -> h11.Event:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        if isinstance(event, h11.ConnectionClosed | type):
            raise ConnectionError("it closed the connection")
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")


@asynccontextmanager
async def _peer(
    connection: socket.socket, idle: asyncio.Timeout, role: type[h11.CLIENT] | type[h11.SERVER]
) -> AsyncIterator[_Peer]:
    reader, writer = await asyncio.open_connection(sock=connection)
    # With no buffer, all that was written has been sent by the time of the abort.
    writer.transport.set_write_buffer_limits(0)
    try:
        yield _Peer(reader, writer, idle, h11.Connection(role, LONGEST_HEAD))
    finally:
        writer.transport.abort()


async def serve(connection: socket.socket, rules: NetworkRules, forwarded_port: int | None) -> None:
    with suppress(Refused, h11.ProtocolError):
        async with asyncio.timeout(IDLE_SECONDS) as idle, _peer(connection, idle, h11.SERVER) as client:
            if forwarded_port:
                route = await route_to(Destination("127.0.0.1", forwarded_port), rules, scheme="tcp")
                await _tunnel(client, await route.connect())
                return
            try:
                await _answer(client, rules)
            except Refused as refusal:
                await _refuse(client, refusal)
            # Closing with unread data would reset the connection, and the client might lose the reply.
            client.writer.write_eof()
            while await client.read():
                pass


async def _answer(client: _Peer, rules: NetworkRules) -> None:
    request = await client.receive()
    assert isinstance(request, h11.Request), "a client's first event is its request"
    target, is_tunnel = request.target.decode(), request.method == b"CONNECT"
    key = ""
    if target.startswith("/"):
        request, model = _with_key(request, rules.model_keys)
        target, key = model.url, model.key
    destination = Destination.of(f"//{target}" if is_tunnel else target)
    if destination is None or not (is_tunnel or key or target.startswith("http://")):
        raise Refused(400, "The request names no host that the proxy can read.")
    # The model's host is open only to requests that get the user's key.
    rules = replace(rules, model_hosts=(str(destination),)) if key else rules
    scheme = "https" if is_tunnel else urlsplit(target).scheme
    route = await route_to(destination, rules, scheme=scheme)
    if is_tunnel:
        await _tunnel(client, await route.connect(), greeting=b"HTTP/1.1 200 Connection established\r\n\r\n")
    else:
        await _forward(client, request, route, tls=scheme == "https", key=key.encode())


async def _refuse(client: _Peer, refusal: Refused) -> None:
    # Of a refused tunnel, most clients show only the status line.
    line = " ".join(str(refusal).split()).encode("ascii", "replace")
    head = b"HTTP/1.1 %d %b\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
    await client.write(head % (refusal.status, line, len(line) + 1) + line + b"\n")


async def _tunnel(client: _Peer, connection: socket.socket, *, greeting: bytes = b"") -> None:
    """Copies bytes both ways, until each side has stopped sending."""

    async def copy(source: _Peer, target: _Peer) -> None:
        try:
            while data := await source.read():
                await target.write(data)
            target.writer.write_eof()
        except OSError:
            target.writer.transport.abort()

    async with _peer(connection, client.idle, h11.CLIENT) as remote:
        await client.write(greeting)
        await remote.write(client.http.trailing_data[0])
        await asyncio.gather(copy(client, remote), copy(remote, client))


async def _forward(client: _Peer, request: h11.Request, route: Route, *, tls: bool, key: bytes) -> None:
    """Passes on one request and its response as they come. No second is read: it may name another host."""
    # Companies' proxies seldom allow a tunnel to port 80, so they get the request itself.
    to_proxy = not tls and urlsplit(route.upstream or "").scheme == "http"
    async with _peer(await route.connect(to_proxy=to_proxy), client.idle, h11.CLIENT) as remote:
        with route.reporting_failure():
            if tls:
                await remote.writer.start_tls(_tls_context(), server_hostname=route.destination.host)
            await remote.send(_onward(request, route, default_port=443 if tls else 80, to_proxy=to_proxy))
        upload = asyncio.create_task(_upload(client, remote))
        try:
            with route.reporting_failure():
                while not isinstance(response := await remote.receive(), h11.Response):
                    await client.send(response)
            if to_proxy:
                route.rules.connected(route.destination, response.status_code not in (502, 503, 504))
            headers = [*_end_to_end(response), _CLOSE]
            await client.send(
                h11.Response(status_code=response.status_code, reason=response.reason, headers=headers)
            )
            # Some servers repeat the key that they refuse.
            await _pass_body(remote, client, hiding=key if response.status_code >= 400 else b"")
        finally:
            upload.cancel()
            await asyncio.wait([upload])


def _onward(request: h11.Request, route: Route, *, default_port: int, to_proxy: bool) -> h11.Request:
    url, upstream = urlsplit(request.target.decode()), urlsplit(route.upstream or "")
    host = str(route.destination).removesuffix(f":{default_port}")
    target = (f"http://{host}" if to_proxy else "") + (url.path or "/") + (url.query and f"?{url.query}")
    headers = [(b"Host", host.encode()), *_end_to_end(request), _CLOSE]
    if to_proxy and upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}")
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode())))
    return h11.Request(method=request.method, target=target, headers=headers)


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # A body that had two lengths could pass for a second request.
    is_chunked = b"transfer-encoding" in dict(message.headers)
    dropped = (*_ONE_HOP, b"content-length") if is_chunked else _ONE_HOP
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


async def _upload(client: _Peer, remote: _Peer) -> None:
    try:
        # A server may answer without reading the whole request.
        with suppress(OSError):
            await _pass_body(client, remote)
    except h11.ProtocolError:
        remote.writer.transport.abort()


async def _pass_body(source: _Peer, target: _Peer, *, hiding: bytes = b"") -> None:
    while isinstance(event := await source.receive(), h11.Data):
        await target.send(h11.Data(event.data.replace(hiding, b"*" * len(hiding))))
    await target.send(h11.EndOfMessage())


def _with_key(request: h11.Request, keys: Mapping[str, ModelKey]) -> tuple[h11.Request, ModelKey]:
    """Returns the request with the key in place of its placeholder, and the model that it is for."""
    found = {
        placeholder: key
        for placeholder, key in keys.items()
        for name, value in request.headers
        if placeholder.encode() in value and (KEY_HEADER.fullmatch(name) or name == key.header.encode())
    }
    if len({key.url for key in found.values()}) != 1:
        raise Refused(403, "Blocked by Dawnrun's sandbox. Only the agent's requests to its model pass here.")
    model = next(iter(found.values()))
    path = unquote(request.target.decode().partition("?")[0])
    is_below = f"{path}/".startswith(unquote(urlsplit(model.url).path).rstrip("/") + "/")
    if not is_below or re.search(r"^//|\.\.|[\\%#]", path) or request.method not in (b"GET", b"POST"):
        raise Refused(403, "Blocked by Dawnrun's sandbox. The key is only for the model's own address.")
    if b"upgrade" in dict(request.headers):
        raise Refused(426, "The model is reached over plain HTTP from the sandbox.")
    headers = []
    for name, value in request.headers.raw_items():
        is_key = KEY_HEADER.fullmatch(name)
        own = [each for each, key in found.items() if is_key or name.lower() == key.header.encode()]
        if placeholder := next((each for each in own if each.encode() in value), None):
            headers.append((name, value.replace(placeholder.encode(), found[placeholder].key.encode())))
        elif is_key:
            # Another key would reach another account, which could then read what the run had sent.
            headers += [(name, value)] if model.is_beside_sign_in else []
        # Uncompressed, an error that repeats the key can be masked.
        elif name.lower() != b"accept-encoding":
            headers.append((name, value))
    return h11.Request(method=request.method, target=request.target, headers=headers), model


def _tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, and those that the user has named for their agents."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for file in filter(None, map(os.environ.get, ("SSL_CERT_FILE", *CERTIFICATE_VARIABLES))):
        with suppress(OSError):
            context.load_verify_locations(file)
    return context
