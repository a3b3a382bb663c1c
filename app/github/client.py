"""The HTTP client for GitHub.

It sends the token to one address only, follows pages, uses ETags, and sends each write at most once.
"""

import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from itertools import islice
from typing import Any, Self, TypeVar

import httpx
from pydantic import TypeAdapter

from app.core.limits import KIB
from app.core.problems import Invalid, Problem, Unavailable
from app.github.errors import SIGN_IN, Hidden, RateLimited, SignedOut, Unconfirmed, problem_from
from app.github.rate_limits import is_rate_limit, pace_of, seconds_per_request
from app.system.cancellation import POLL_SECONDS, checkpoint
from app.system.settings import Settings

T = TypeVar("T")
Params = Mapping[str, str | int]

PAGE_SIZE = 100
MAX_PAGES = 30
GH_SECONDS = 10
DOWNLOAD_BYTES = 256 * KIB
# Between the looks for a write whose reply was lost.
PAUSE_SECONDS = 2
_MAX_REDIRECTS = 3
_CHECKS_AFTER_A_LOST_REPLY = 3
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_API_VERSION = "2026-03-10"
# Enterprise Server knows the version above only from 3.21, and this one in earlier releases too.
_ENTERPRISE_SERVER_API_VERSION = "2022-11-28"


def connect(settings: Settings) -> "GitHub":
    """Returns a client without sending anything. With no token, it can still read public repositories."""
    configured, host = settings.github_token, _web_host(_api_root(settings.github_url))
    token = (configured.get_secret_value() if configured else _ask_gh(host)).strip()
    # Checked here because httpx would quote a malformed header, token and all, in its error.
    if not re.fullmatch("[!-~]*", token):
        raise SignedOut(f"The GitHub token holds a space or another character that no token has. {SIGN_IN}")
    return GitHub(settings.github_url, token or None)


def connect_signed_in(settings: Settings) -> "GitHub":
    """Returns a client that has a token, or raises without asking GitHub."""
    if (github := connect(settings)).signed_in:
        return github
    raise SignedOut(f"This needs a GitHub token, and there is none. {SIGN_IN}")


class GitHub:
    def __init__(self, url: str, token: str | None, *, timeout: float = 20) -> None:
        self._root = _api_root(url)
        self.pace = pace_of(str(self._root), token)
        self._replies = self._rate_limits = 0
        self._http = httpx.Client(
            base_url=self._root,
            headers=_headers(self._root, token),
            timeout=timeout,
            # A proxy from the environment could read the token in plain HTTP.
            trust_env=self._root.scheme == "https",
        )
        self.signed_in = bool(token)
        # Called just before each write leaves. It may raise to prevent that.
        self.before_write: Callable[[], None] = lambda: None
        # How long to wait after these requests to stay within the hourly limit. With a token it stays 0,
        # since that limit is high and a 304 doesn't count against it.
        self.cooldown_seconds = 0.0
        # Runs mask these. The token may have come from `gh`, and is then in no setting.
        self.secrets = {token} if token else set()
        self.web_url = f"{self._root.scheme}://{_web_host(self._root)}"
        # GitHub's clock at its last reply, which this machine's may not agree with.
        self.server_time = datetime.now(UTC)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()
        # One good reply is not enough: a poll may be stopped at its second request every time.
        if self._replies and not self._rate_limits:
            self.pace.unnamed_limits = 0

    def get(self, shape: type[T], path: str, params: Params | None = None, *, under: str | None = None) -> T:
        """Returns the reply, or its value `under` one key, as the given type."""
        return _parse(shape, self._send(self._http.build_request("GET", path, params=params)), under)

    def pages(
        self,
        shape: type[T],
        path: str,
        params: Params | None = None,
        *,
        under: str | None = None,
        etag: str | None = None,
    ) -> Iterator[tuple[list[T], str | None]]:
        """Yields each page with its ETag, as it is asked for, or none if the first still has this `etag`."""
        query = {"per_page": PAGE_SIZE, **(params or {})}
        unless = {"If-None-Match": etag} if etag else {}
        request = self._http.build_request("GET", path, params=query, headers=unless)
        for number in range(1, MAX_PAGES + 1):
            response = self._send(request)
            if response.status_code == 304:
                return
            items = _parse(list[shape], response, under)  # type: ignore[valid-type]
            yield items, response.headers.get("etag")
            if following := response.links.get("next"):
                request = self._http.build_request("GET", response.url.join(following["url"]))
            elif path.startswith("/agents/") and "link" not in response.headers and len(items) == PAGE_SIZE:
                # The automations API documents page numbers, but no Link header.
                request = self._http.build_request("GET", path, params={**query, "page": number + 1})
            else:
                return

    def each(
        self, shape: type[T], path: str, params: Params | None = None, *, under: str | None = None
    ) -> Iterator[T]:
        for items, _ in self.pages(shape, path, params, under=under):
            yield from items

    def newest(self, shape: type[T], path: str, count: int, *, under: str) -> list[T]:
        params: Params = {"sort": "created_at", "direction": "desc", "per_page": min(count, PAGE_SIZE)}
        return list(islice(self.each(shape, path, params, under=under), count))

    def end_of_download(self, path: str) -> str:
        """Returns the end of a text file that GitHub keeps at another address, which never gets the token."""
        response = self._send(self._http.build_request("GET", path), may_point_elsewhere=True)
        if not response.next_request:
            return response.content[-DOWNLOAD_BYTES:].decode(errors="replace")
        url, end, is_secure = response.next_request.url, b"", self._root.scheme == "https"
        if url.scheme != self._root.scheme or not (is_secure or url.host in _LOOPBACK):
            raise Problem("GitHub pointed to an address that is not https.")
        try:
            with httpx.stream("GET", url, timeout=self._http.timeout, trust_env=is_secure) as file:
                for piece in file.raise_for_status().iter_bytes(DOWNLOAD_BYTES):
                    end = (end + piece)[-DOWNLOAD_BYTES:]
        except httpx.HTTPError as error:
            # Not an outage, since a firewall may block that host for good. The address itself is a secret.
            raise Problem(f"{url.host} did not deliver it ({type(error).__name__}).") from None
        return end.decode(errors="replace")

    def write(
        self,
        shape: type[T],
        method: str,
        path: str,
        body: Mapping[str, object] | None,
        *,
        find_result: Callable[[], T | None],
        under: str | None = None,
    ) -> T:
        """Sends a write once, and never repeats it.

        If the reply is lost, `find_result` reads GitHub for what the write would have made.
        """
        self.pace.wait_to_write()
        self.before_write()
        with suppress(Unconfirmed):
            response = self._send(self._http.build_request(method, path, json=body))
            with suppress(Unavailable):
                return _parse(shape, response, under)
        for attempt in range(_CHECKS_AFTER_A_LOST_REPLY):
            time.sleep(attempt * PAUSE_SECONDS)
            try:
                if (found := find_result()) is not None:
                    return found
            except RateLimited:
                break
            except Problem:
                continue
        raise Unconfirmed

    def _send(self, request: httpx.Request, *, may_point_elsewhere: bool = False) -> httpx.Response:
        if wait := self.pace.seconds_left():
            self._rate_limits += 1
            raise RateLimited(wait, signed_in=self.signed_in)
        response = self._exchange(request)
        # A renamed repository redirects. A redirect that turns a write into a GET is not followed, since it
        # would look like success.
        for _ in range(_MAX_REDIRECTS):
            if may_point_elsewhere and response.next_request and response.status_code == 302:
                return response
            if response.next_request and response.next_request.method == request.method:
                response = self._exchange(response.next_request)
        if is_rate_limit(response):
            self._rate_limits += 1
            wait = self.pace.note_limit(response.headers, server_time=self.server_time)
            raise RateLimited(wait, signed_in=self.signed_in)
        if response.is_success or response.status_code == 304:
            return response
        if response.is_server_error and request.method != "GET":
            raise Unconfirmed
        if response.status_code == 404 and not self.signed_in:
            raise Hidden
        raise problem_from(response)

    def _exchange(self, request: httpx.Request) -> httpx.Response:
        host = self._root.netloc.decode()
        if (request.url.scheme, request.url.netloc) != (self._root.scheme, self._root.netloc):
            raise Problem(
                f"{host} pointed to {request.url.scheme}://{request.url.netloc.decode()}, and Dawnrun sends "
                "your token to no other address. Check that github_url is the API's own address."
            )
        try:
            response = self._http.send(request)
        except httpx.RequestError as error:
            never_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            if request.method != "GET" and not never_sent:
                raise Unconfirmed from error
            raise Unavailable(
                f"GitHub at {host} didn't answer ({error}). Check the network and github_url, then try again."
            ) from error
        self._replies += 1
        if not self.signed_in:
            self.cooldown_seconds += seconds_per_request(response.headers)
        with suppress(ValueError):
            self.server_time = parsedate_to_datetime(response.headers.get("date", "")).astimezone(UTC)
        return response


def _api_root(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        root = httpx.URL(url)
        if (root.scheme == "https" and root.host) or (root.scheme == "http" and root.host in _LOOPBACK):
            return root
    raise Invalid(
        "github_url must be an https address, or the token would travel in the clear. "
        "Set it to the API's root, such as https://api.github.com.",
        field="github_url",
    )


def _web_host(api: httpx.URL) -> str:
    """Returns the web site's host for an API address.

    The API is on a subdomain for github.com and *.ghe.com, and on a path for Enterprise Server.
    """
    host = api.netloc.decode()
    return host.removeprefix("api.") if host == "api.github.com" or host.endswith(".ghe.com") else host


def _ask_gh(host: str) -> str:
    command = ["gh", "auth", "token", "--hostname", host]
    silent = subprocess.DEVNULL
    try:
        gh = subprocess.Popen(command, stdin=silent, stdout=subprocess.PIPE, stderr=silent, text=True)
    except OSError:
        return ""
    with gh:
        try:
            # It may wait for a locked keychain, and must not hold up a stop.
            for _ in range(round(GH_SECONDS / POLL_SECONDS)):
                with suppress(subprocess.TimeoutExpired):
                    token, _ = gh.communicate(timeout=POLL_SECONDS)
                    return "" if gh.returncode else token
                checkpoint()
            return ""
        finally:
            gh.kill()


def _headers(root: httpx.URL, token: str | None) -> dict[str, str]:
    is_enterprise_server = root.path.rstrip("/").endswith("/api/v3")
    headers = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": _ENTERPRISE_SERVER_API_VERSION if is_enterprise_server else _API_VERSION,
        "User-Agent": "Dawnrun",
    }
    return headers | ({"Authorization": f"Bearer {token}"} if token else {})


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _parse(shape: type[T], response: httpx.Response, under: str | None = None) -> T:
    try:
        body = {} if response.status_code == 204 else response.json()
        parsed: T = _adapter(shape).validate_python(body[under] if under else body)  # type: ignore[arg-type]
    except (ValueError, LookupError, TypeError) as error:
        raise Unavailable(
            f"Dawnrun can't read GitHub's reply to {response.url.path}. "
            "Check github_url and any proxy or network sign-in page, or update Dawnrun."
        ) from error
    return parsed
