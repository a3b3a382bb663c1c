"""Turns GitHub's error replies into Problems."""

import math
import re
from typing import Annotated

import httpx
from pydantic import BaseModel, BeforeValidator, ValidationError

from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict, Invalid, NotFound, Problem, Unavailable

SIGN_IN = "Connect GitHub in Settings, or run `gh auth login`."
NEEDS_COPILOT = (
    "That needs a paid Copilot plan, write access, and a policy that allows the cloud agent in this "
    "repository. Ask an administrator, or choose a local agent."
)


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


def _in_words(detail: object) -> object:
    if not isinstance(detail, dict):
        return detail
    return detail.get("message") or f"{detail.get('field', '')} {detail.get('code', '')}".strip()


class _ErrorBody(BaseModel):
    message: str = ""
    # Some endpoints give one bare string, not a list.
    errors: list[Annotated[str, BeforeValidator(_in_words)]] | str | None = None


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
_AUTOMATIONS = r".*/agents/(repos/[^/]+/[^/]+/)?automations.*"
# A better fix than the general one, by status, method and path. The first that matches counts.
_ADVICE = {
    f"403 {_AUTOMATIONS}": "Cloud automations need a paid Copilot plan, write access, a token with the repo "
    "scope, and a policy that allows them. Check those, or run the automation locally.",
    f"404 {_AUTOMATIONS}": "It may have been deleted. Cloud automations need a private or internal "
    "repository that your token can see.",
    "409 POST .*/automations/.*/tasks": "Your Copilot usage limit is reached. Raise it on GitHub, or wait "
    "for its reset.",
    "40[34] .*/agents/repos/.*/tasks": "Check the repository's name. Starting a task needs Copilot Business "
    "or Enterprise, write access, and a policy that allows the cloud agent in this repository. Ask an "
    "administrator, or choose a local agent.",
    "(403|422) POST .*/assignees": NEEDS_COPILOT,
    "422 POST .*/pulls": "Check that the branch is pushed, differs from its base, and may be a draft.",
    "401 .*/permission": f"Only a token tells who has write access. {SIGN_IN} Or include users without it.",
}


def problem_from(response: httpx.Response) -> Problem:
    status = response.status_code
    is_final = response.is_client_error and status != 408
    other = (Refused, "Look on GitHub for the cause.") if is_final else (Unavailable, "Try again later.")
    kind, cause, fix = _PROBLEMS.get(status, (other[0], f"GitHub answered {status}", other[1]))
    message, asked = error_message(response), f"{status} {response.request.method} {response.url.path}"
    fix = next((advice for pattern, advice in _ADVICE.items() if re.fullmatch(pattern, asked)), fix)
    return kind(f"{cause}{f' ({message})' if message else ''}. {fix}")


def as_seen_on(host: str, problem: Problem) -> Problem:
    """Returns the problem with advice that suits the host, since a worker needs a token of its own."""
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
    return "; ".join(part.rstrip(".") for part in (body.message, *details) if part)[:400]
