"""Errors meant for the user. Every message names the cause and the fix."""


class Problem(Exception):
    http_status = 409

    def __init__(self, *message: object, page: str | None = None) -> None:
        """`page` is the path of the dashboard's page on which the user can mend it."""
        super().__init__(*message)
        self.page = page


class Invalid(Problem):
    http_status = 422

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Unauthorized(Problem):
    http_status = 401


class TooManyRequests(Problem):
    http_status = 429


class NotFound(Problem):
    http_status = 404


class Conflict(Problem):
    """The request is well formed, but the present state does not allow it."""


class Unavailable(Problem):
    """Something outside Dawnrun is away for now, so trying again may help."""

    http_status = 503
    # How long it has asked to be left alone, as at a rate limit.
    wait_seconds = 0


def problem_with_status(message: str, status: int, field: str | None = None) -> Problem:
    """Rebuilds a problem that was stored, or sent by another process."""
    kinds = {kind.http_status: kind for kind in (NotFound, Conflict, Unavailable)}
    return kinds[status](message) if status in kinds else Invalid(message, field=field)


class NoServer(Unavailable):
    """No server is running for a command to call."""
