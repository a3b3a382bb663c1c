"""Finds, in a command's errors, the files and services of this machine that the sandbox kept from it."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from app.core.permissions.network import Destination
from app.system.sandbox.rules import is_hidden
from app.system.sandbox.sandbox import Sandbox

MOST_LINES = 50
_NOT_FOUND = re.compile(
    r"(?i)no such file|not found|ENOENT|EPERM|not permitted|does not exist|permission denied|EACCES"
    r"|(can.?t|cannot|could not) (open|find|read)"
)
# Gemini reports output as a terminal shows it: wrapped at 80 columns, and padded with spaces.
_WRAPPED = re.compile(r"(?m)^(.{78}(?:\S.|.\S))\n")
_PATH = re.compile(r"""(?<=['"])/[^'"\n]+(?=['"])|(?<![\w.])~?/[^\s'"`:,;()]+""")
_REFUSED = re.compile(r"(?i)refused|(failed to|couldn.t|could not|can.?t|cannot) connect")
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|\[?::1\]?)(?::|\W{1,4}port\W)(\d{2,5})\b")


def hidden_paths_in(output: str, sandbox: Sandbox) -> list[Path]:
    every = dict.fromkeys([*output.splitlines(), *_WRAPPED.sub(r"\1", output).splitlines()])
    lines = [line[:2000] for line in every if _NOT_FOUND.search(line)][-MOST_LINES:]
    named = [name for line in lines for name in _PATH.findall(line)]
    # Errors name the workspace's own files without their folder.
    nearby = [
        str(each) for each in sandbox.private if each.is_file() and any(each.name in line for line in lines)
    ]
    return hidden_among([*named, *nearby], sandbox)


def hidden_among(names: list[str], sandbox: Sandbox) -> list[Path]:
    """Those that `allowed_paths` could show, as they are named outside the sandbox."""
    if not names:
        return []
    rules, found = sandbox.rules(), []
    for name in dict.fromkeys(names):
        path = Path(
            os.path.normpath(name.replace("~", str(sandbox.home_seen_at), 1) if name[:1] == "~" else name)
        )
        if path.is_relative_to(sandbox.home_seen_at):
            below = path.relative_to(sandbox.home_seen_at)
            path = Path() if os.path.lexists(sandbox.home / below) else Path.home() / below
        if not (path.is_absolute() and os.path.exists(path)):  # noqa: PTH110 (a name of any length)
            continue
        real = path.resolve()
        is_dawnruns = any(real.is_relative_to(each.resolve()) for each in sandbox.hidden)
        is_passed_through = real.is_dir() and any(each.is_relative_to(real) for each in rules)
        if is_hidden(real, rules) and not (is_dawnruns or is_passed_through):
            found.append(path)
    return found


def hidden_services_in(output: str, sandbox: Sandbox) -> list[Destination]:
    """Returns the ports that a command failed to reach, and on which this machine has a service.

    Such a connection never leaves the sandbox's own loopback, so only the command can tell of it.
    """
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
