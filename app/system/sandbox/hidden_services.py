"""Finds, in a command's errors, this machine's services that the strict sandbox kept it from."""

import re
from contextlib import suppress

import psutil

from app.core.permissions.network import Destination
from app.system.sandbox.strict import StrictSandbox

_REFUSED = re.compile(r"(?i)refused|(failed to|couldn.t|could not|can.?t|cannot) connect")
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|\[?::1\]?)(?::|\W{1,4}port\W)(\d{2,5})\b")


def hidden_services_in(output: str, sandbox: StrictSandbox) -> list[Destination]:
    """The connection never leaves the sandbox's own loopback, so only the command can tell of it."""
    lines = (line for line in output.splitlines() if _REFUSED.search(line))
    ports = {int(port) for line in lines for port in _LOOPBACK_PORT.findall(line)}
    services = (Destination("127.0.0.1", port) for port in sorted(ports and ports & _listening_ports()))
    return [service for service in services if not service.is_named_in(sandbox.network.all_named)]


def _listening_ports() -> set[int]:
    # macOS lists them only for root.
    with suppress(psutil.AccessDenied):
        connections = psutil.net_connections("tcp")
        return {each.laddr.port for each in connections if each.laddr and each.status == psutil.CONN_LISTEN}
    return set()
