"""Reads the address of a git remote or of a pull request as a place on GitHub."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

# https://host/owner/name.git, ssh://git@host:22/owner/name and git@host:owner/name.git
_REMOTE = re.compile(
    r"(?:(?P<scheme>\w+)://)?(?:[^@/]+@)?(?P<host>[^:/]+)(?P<separator>:\d+/|[:/])"
    r"(?P<repository>[\w-]+/[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)


def repository_at(remote_url: str, *, api_url: str, resolve_ssh_alias: Callable[[str], str]) -> str | None:
    """Returns the remote's repository as owner/name, or None if it is not on the GitHub at `api_url`."""
    if not (found := _REMOTE.fullmatch(remote_url)):
        return None
    github = (urlsplit(api_url).hostname or "").removeprefix("api.")
    hosts = (github, f"ssh.{github}")
    uses_ssh = found["scheme"] == "ssh" if found["scheme"] else found["separator"] == ":"
    if found["host"].lower() in hosts or (uses_ssh and resolve_ssh_alias(found["host"]).lower() in hosts):
        return found["repository"]
    return None


def pull_request_at(url: str | None) -> tuple[str, int] | None:
    """Returns the repository and the number of a pull request on GitHub, or None for another forge's."""
    found = re.search(r"/([^/]+/[^/]+)/pull/(\d+)$", url or "")
    return (found[1], int(found[2])) if found else None
