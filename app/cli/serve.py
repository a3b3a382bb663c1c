import gc
from typing import Annotated

import typer

DEFAULT_PORT = 7878

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Print the link without opening it.")]


def serve(port: Port = DEFAULT_PORT, no_browser: NoBrowser = False) -> None:
    """Run the dashboard and the scheduler."""
    # Importing makes many objects and little garbage, so collecting during it only slows the start.
    gc.disable()
    from app import server
    from app.system.service import saved_variables
    from app.system.settings import load_settings

    gc.freeze()
    gc.enable()
    saved_variables.load()
    server.serve(load_settings(), port=port, open_browser=not no_browser)
