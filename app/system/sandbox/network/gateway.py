"""Accepts the connections of a run's sandboxes, in a thread that starts with the first sandbox."""

import asyncio
import shutil
import socket
import tempfile
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from anyio import wait_readable

from app.system.sandbox.network.rules import NetworkRules

# The proxy's port on a sandbox's own loopback.
PROXY_PORT = 47128
# The most descriptors that Linux passes in one message.
MOST_LISTENERS = 253
# Each takes two of the server's descriptors. More wait in the listener's queue.
MOST_CONNECTIONS = 128


Serve = Callable[[socket.socket], Awaitable[None]]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Gateway:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._folder: Path | None = None
        self._numbers = count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(MOST_CONNECTIONS)

    @property
    def folder(self) -> Path:
        """Lasts until `close`. Not in the data folder or TMPDIR: a socket's path holds only 104 bytes."""
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="dawnrun-", dir="/tmp"))
        return self._folder

    def open_socket(self, rules: NetworkRules) -> Path:
        """Returns a Unix socket that takes the listeners of one sandbox, and is then removed."""
        path = self.folder / str(next(self._numbers))
        self._submit(self._take_listeners(socket.create_server(str(path), family=socket.AF_UNIX), rules))
        return path

    def open_port(self, rules: NetworkRules) -> int:
        """Starts a proxy on this machine's loopback, for a sandbox that has none of its own."""
        listener = socket.create_server(("127.0.0.1", rules.proxy_port), backlog=256)
        port: int = listener.getsockname()[1]
        self._submit(self._accept(listener, partial(_proxy, rules, None)))
        return port

    def answer(self, handle: Callable[[socket.socket], None]) -> Path:
        """Returns a Unix socket, each of whose connections is handled in a thread."""
        path = self.folder / str(next(self._numbers))
        listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._submit(self._accept(listener, lambda client: asyncio.to_thread(handle, client)))
        return path

    def close(self) -> None:
        if self._loop and self._thread:
            asyncio.run_coroutine_threadsafe(self._cancel_all(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        self._loop = self._thread = self._folder = None

    def _submit(self, work: Coroutine[Any, Any, None]) -> None:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
            self._thread.start()
        self._loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _cancel_all(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=0.1)

    async def _take_listeners(self, server: socket.socket, rules: NetworkRules) -> None:
        with server:
            await wait_readable(server)
            channel, _ = server.accept()
            Path(server.getsockname()).unlink(missing_ok=True)
        with channel:
            await wait_readable(channel)
            _, descriptors, *_ = socket.recv_fds(channel, 1, MOST_LISTENERS)
        for listener in (socket.socket(fileno=each) for each in descriptors):
            port = listener.getsockname()[1]
            self._start(self._accept(listener, partial(_proxy, rules, None if port == PROXY_PORT else port)))

    async def _accept(self, listener: socket.socket, serve: Serve) -> None:
        with listener:
            listener.setblocking(False)
            while True:
                await wait_readable(listener)
                await self._room.acquire()
                try:
                    client, _ = listener.accept()
                except OSError:
                    # The client gave up, or the server is out of descriptors for now.
                    self._room.release()
                    await asyncio.sleep(0.05)
                else:
                    self._start(self._serve(client, serve))

    async def _serve(self, client: socket.socket, serve: Serve) -> None:
        try:
            # A run may send anything.
            with client, suppress(OSError, ValueError, RecursionError):
                await serve(client)
        finally:
            self._room.release()


async def _proxy(rules: NetworkRules, forwarded_port: int | None, client: socket.socket) -> None:
    # Only a run that makes a connection loads the proxy.
    from app.system.sandbox.network.proxy import serve

    await serve(client, rules, forwarded_port)
