"""Finds the running server."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.system.client import Client


def connect() -> "Client":
    from app.system.client import Client, UserEndpoint
    from app.system.settings import load_settings

    return Client(UserEndpoint(load_settings()))


def connect_to_change() -> "Client":
    """Returns a client for a command that changes something, or raises inside a run.

    It checks before connecting, because in the sandbox it would seem that no server is running.
    """
    from app.system.process.ancestry import require_outside_a_run

    require_outside_a_run()
    return connect()
