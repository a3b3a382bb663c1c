"""Reads a git remote's address as a repository on GitHub."""

import re
from urllib.parse import urlsplit

# https://host/owner/name.git, ssh://git@host:22/owner/name and git@host:owner/name.git
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[^:/]+)(?::\d+/|[:/])(?P<repository>[\w-]+/[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)


def repository_at(remote_url: str, *, api_url: str) -> str | None:
    """Returns the remote's repository as owner/name, or None if it is not on the GitHub at `api_url`."""
    host, found = (urlsplit(api_url).hostname or "").removeprefix("api."), _REMOTE.fullmatch(remote_url)
    return found["repository"] if found and found["host"].lower() in (host, f"ssh.{host}") else None
