"""Builds the web application, and runs the server with its scheduler."""

import gc
import socket
import webbrowser
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from importlib.metadata import version
from threading import Thread
from urllib.parse import urlencode

import uvicorn
from fastapi import FastAPI
from filelock import FileLock, Timeout

from app.api.routes import add_api
from app.context import Context, open_context
from app.core.problems import Conflict, Unavailable
from app.scheduler.loop import scheduler_running
from app.system.clock import Clock
from app.system.data_folder import DataFolder, write_private
from app.system.settings import Settings
from app.web.routes import add_dashboard

ADDRESS = "127.0.0.1"


def build_app(ctx: Context) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with scheduler_running(ctx):
            yield

    app = FastAPI(
        title="Dawnrun", version=version("dawnrun"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.state.ctx = ctx
    add_dashboard(app, ctx)
    add_api(app)
    return app


def serve(settings: Settings, *, port: int, open_browser: bool) -> None:
    with (
        server_lock(settings.folder),
        closing(_listen(port)) as listener,
        open_context(settings, Clock()) as ctx,
    ):
        ctx.url = f"http://{ADDRESS}:{listener.getsockname()[1]}"
        write_private(ctx.folder.server_address, ctx.url)
        server = web_server(ctx)
        # What was imported stays for good. Left in, it makes each full collection a pause of 100 ms.
        gc.freeze()
        link = f"{ctx.url}/?{urlencode({'token': settings.access_token()})}"
        print(f"Dawnrun is running. Open {link}", flush=True)
        if open_browser:
            Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        server.run(sockets=[listener])


def web_server(ctx: Context) -> uvicorn.Server:
    # The access log stays off since the sign-in link carries the token.
    config = uvicorn.Config(
        build_app(ctx),
        access_log=False,
        log_level="warning",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    ctx.closing = lambda: server.should_exit
    return server


@contextmanager
def server_lock(folder: DataFolder) -> Iterator[None]:
    """Holds the data folder's server lock, or raises Conflict if another server has it."""
    folder.create()
    try:
        lock = FileLock(folder.locks / "server").acquire(blocking=False)
    except Timeout:
        where = f" at {folder.server_address.read_text()}" if folder.server_address.exists() else ""
        raise Conflict(
            f"Dawnrun is already running{where} with the data folder {folder.root}. "
            "Run `dawnrun open` to use it, or set DAWNRUN_HOME to another folder."
        ) from None
    with lock:
        # A crash leaves an address at which another program may listen by now.
        folder.server_address.unlink(missing_ok=True)
        try:
            yield
        finally:
            folder.server_address.unlink(missing_ok=True)


def _listen(port: int) -> socket.socket:
    # asyncio turns off Nagle's algorithm, and its 40 ms stalls, only where the protocol is named.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((ADDRESS, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise Unavailable(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port."
        ) from None
    return listener
