"""Recognises what programs print when the network, or the server that they need, is away."""

import re

_NO_NETWORK = (
    r"could not resolve host|temporary failure in name resolution|nodename nor servname provided"
    r"|network is (?:unreachable|down)|\bEAI_AGAIN\b|\bENETUNREACH\b"
)
_NO_SERVER = (
    r"failed to connect to|connection (?:refused|timed out|reset)|operation timed out|no route to host"
    r"|(?:returned error:|http) (?:50[0234]|429)|empty reply from server|did not finish in \d+ seconds"
)
# A test's own output may quote such words; the error that ended a program stands at the end.
TAIL_CHARACTERS = 2000


def says_offline(output: str) -> bool:
    """For any command. A refused connection does not count, since it may be to the project's own database."""
    return bool(re.search(_NO_NETWORK, output[-TAIL_CHARACTERS:], re.IGNORECASE))


def says_remote_is_away(git_error: str) -> bool:
    return bool(re.search(f"{_NO_NETWORK}|{_NO_SERVER}", git_error, re.IGNORECASE))
