"""The commands that run until they are ended: `dawnrun serve`, `worker` and `mcp`."""

from typing import Annotated

import typer

from app.cli.terminal import DEFAULT_PORT, NoBrowser, Port, importing
from app.system import service
from app.system.client import connect
from app.system.settings import load_settings


def serve(port: Port = DEFAULT_PORT, no_browser: NoBrowser = False) -> None:
    """Run the dashboard and the scheduler."""
    with importing():
        from app import server

    service.load_variables()
    server.serve(load_settings(), port=port, open_browser=not no_browser)


def worker(
    host: Annotated[str, typer.Option(metavar="NAME", help="Workers that share a name split its work.")],
    lease: Annotated[
        int,
        typer.Option(min=2, max=86_400, metavar="SECONDS", help="Out of touch this long, its runs are lost."),
    ] = 60,
) -> None:
    """Carry out the runs of a host. Needs the setting database_url."""
    from app.worker.main import run_worker

    run_worker(host, load_settings(), lease_seconds=lease)


def mcp() -> None:
    """Serve automations and results to an MCP client. It uses standard input and output."""
    from app.mcp.server import serve
    from app.mcp.tools import RESULT_TOOLS, TOOLS

    serve("dawnrun", connect(), TOOLS | RESULT_TOOLS)
