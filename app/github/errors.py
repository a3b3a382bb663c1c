"""Turns GitHub's error replies into Problems."""

import math
from collections.abc import Mapping

import httpx
from pydantic import BaseModel, ValidationError

from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, Invalid, NotFound, Problem, Unavailable

SIGN_IN = "Connect GitHub in Settings, or run `gh auth login`."

# The fix to show for an HTTP status, where a call has a better one than the general advice.
Advice = Mapping[int, str]


class SignedOut(Problem):
    """There is no token, or GitHub rejects it."""


class Refused(Problem):
    """The token's rights, the plan or a policy forbids it."""


class Hidden(NotFound):
    """GitHub answers alike for what does not exist and for what needs a token."""

    def __init__(self) -> None:
        super().__init__(f"There is no GitHub token, and without one GitHub shows no such item. {SIGN_IN}")


class RateLimited(Unavailable):
    def __init__(self, wait_seconds: int, *, signed_in: bool) -> None:
        wait = f"{wait_seconds} seconds" if wait_seconds < 120 else f"{math.ceil(wait_seconds / 60)} minutes"
        more = "" if signed_in else f" A token raises the limit. {SIGN_IN}"
        super().__init__(f"GitHub's rate limit is reached. Try again in {wait}.{more}")
        self.wait_seconds = wait_seconds


class Unconfirmed(Problem):
    """A write may or may not have happened, so it must be looked for before it is sent again."""

    def __init__(self) -> None:
        super().__init__(
            "GitHub didn't confirm the change, and it doesn't show there yet. It may still arrive, "
            "so look on GitHub before you try again."
        )


class _Detail(BaseModel):
    message: str = ""
    field: str = ""
    code: str = ""

    def __str__(self) -> str:
        return self.message or f"{self.field} {self.code}".strip()


class _ErrorBody(BaseModel):
    message: str = ""
    # Some endpoints give one bare string, not a list.
    errors: list[_Detail | str] | str | None = None


_CORRECT_IT = (Invalid, "GitHub rejected the request", "Correct that and try again.")
_CHECK_THE_NAME = (NotFound, "GitHub has no such item", "Check its name, and that your token can see it.")
_PROBLEMS: dict[int, tuple[type[Problem], str, str]] = {
    400: _CORRECT_IT,
    401: (SignedOut, "GitHub wants a valid token", SIGN_IN),
    403: (Refused, "GitHub refused", "Check the token's rights, your plan and your organization's policy."),
    404: _CHECK_THE_NAME,
    409: (Conflict, "GitHub can't do that now", "Refresh, then try again."),
    410: _CHECK_THE_NAME,
    422: _CORRECT_IT,
}


def problem_from(response: httpx.Response, advice: Advice) -> Problem:
    status = response.status_code
    is_final = response.is_client_error and status != 408
    other = (Refused, "Look on GitHub for the cause.") if is_final else (Unavailable, "Try again later.")
    kind, cause, fix = _PROBLEMS.get(status, (other[0], f"GitHub answered {status}", other[1]))
    message = error_message(response)
    return kind(f"{cause}{f' ({message})' if message else ''}. {advice.get(status, fix)}")


def as_seen_on(host: str, problem: Problem) -> Problem:
    """The usual advice on a missing token is for the server, and does not help a worker."""
    if host == LOCAL_HOST or not isinstance(problem, SignedOut | Hidden):
        return problem
    return SignedOut(
        f"The worker of the host {host!r} has no GitHub token that works, and never gets the server's. "
        "On that machine, run `gh auth login`, or set github_token and restart the worker."
    )


def error_message(response: httpx.Response) -> str:
    try:
        body = _ErrorBody.model_validate_json(response.content)
    except ValidationError:
        return ""
    details = body.errors if isinstance(body.errors, list) else [body.errors]
    return "; ".join(str(part).rstrip(".") for part in (body.message, *details) if part)[:400]
