"""The fake's HTTP side: tokens, ETags, Link headers, its clock, and faults on demand."""

import hashlib
import itertools
import json
import threading
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from app.github import client, rate_limits
from app.github.client import GitHub
from app.system.settings import Settings
from tests.support.github import agent_routes, repository_routes, schemas, workflow_routes  # noqa: F401 (they add routes)
from tests.support.github.routing import ROUTES, Refusal, Request
from tests.support.github.world import Repo


@dataclass
class Fault:
    # "GET /comments" matches any GET whose path ends with /comments. Either half may be left out.
    on: str
    times: float
    # A Refusal, "drop" or "hang".
    outcome: object
    takes_effect: bool = False

    def applies_to(self, request):
        if self.times > 0 and _matches(self.on, request):
            self.times -= 1
            return True
        return False


class FakeGitHub:
    token = "fake-token"

    def __init__(self):
        schemas.require_schemas()
        self.repos, self.requests, self.violations, self.faults = {}, [], [], []
        self.now = datetime.now(UTC).replace(microsecond=0)
        # How far each action moves the clock.
        self.tick = timedelta(seconds=1)
        # How long Dawnrun would have waited before each write.
        self.pauses = []
        self.page_size = 100
        self.merges_triggers = False
        # A test that reads logs sets it to a workflow_routes.Storage.
        self.storage = None
        # Called with each request and its checked reply, to return one that no schema allows.
        self.rewrite = lambda request, body: body
        self.next_id = itertools.count(1000).__next__
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        # A write shows here at once, or never.
        self._no_pauses = patch.object(client, "PAUSE_SECONDS", 0)
        self._own_clock = patch.multiple(rate_limits, time=lambda: self.now.timestamp(), sleep=self._sleep)
        # Where Link headers point.
        self.url = self.link_url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._no_pauses.start()
        self._own_clock.start()
        rate_limits.pace_of.cache_clear()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._no_pauses.stop()
        self._own_clock.stop()
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, "\n".join(self.violations)

    def repo(self, name="acme/widgets", **traits):
        self.repos[name.lower()] = Repo(self, name, **traits)
        return self.repos[name.lower()]

    def client(self, token=token, **options):
        return GitHub(self.url, token, **options)

    def settings(self, home, **others):
        return Settings(home=home, github_url=self.url, github_token=self.token, **others)

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def _sleep(self, seconds):
        self.pauses.append(seconds)

    def stamp(self):
        self.now += self.tick
        return f"{self.now:%Y-%m-%dT%H:%M:%SZ}"

    def asked(self, on=""):
        return [request for request in self.requests if _matches(on, request)]

    def fail(self, status, on="", *, times=1, message="It failed", headers=None, **body):
        """Refuse requests without acting on them. `times` may be math.inf; `recover` ends that."""
        refusal = Refusal(status, message, headers)
        refusal.body |= body
        self.faults.append(Fault(on, times, refusal))

    def rate_limit(self, on="", *, seconds=120, times=1):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(self.now.timestamp()) + seconds}
        self.fail(403, on, times=times, message="API rate limit exceeded", headers=headers)

    def lose_reply(self, on="", *, how="drop", times=1):
        """Act on the request, then "drop" the connection, "hang" until the client gives up, or send a 5xx."""
        outcome = how if isinstance(how, str) else Refusal(how, "Server Error")
        self.faults.append(Fault(on, times, outcome, takes_effect=True))

    def recover(self):
        self.faults.clear()

    def send_unknown_fields(self):
        self.rewrite = lambda request, body: _with_unknown_fields(body)

    def answer(self, request):
        """Return the status, headers and body, or None to send nothing."""
        with self._lock:
            self.requests.append(request)
            fault = next((each for each in self.faults if each.applies_to(request)), None)
            reply = self._serve(request) if not fault or fault.takes_effect else None
        if not fault:
            return reply
        if isinstance(fault.outcome, Refusal):
            return _refused(fault.outcome)
        if fault.outcome == "hang":
            self._closing.wait()
        return None

    def _serve(self, request):
        try:
            status, body = self._route(request)
        except Refusal as refusal:
            return _refused(refusal)
        except Exception:
            self.violations.append(f"{request.method} {request.path}: {traceback.format_exc(-1)}")
            return _refused(Refusal(400, "The fake found a violation"))
        content = b"" if body is None else json.dumps(self.rewrite(request, body)).encode()
        headers = {"etag": f'W/"{hashlib.sha1(content).hexdigest()}"'}
        if request.next_page and not request.path.endswith("/automations"):
            query = urlencode(request.query | {"page": request.next_page})
            headers["link"] = f'<{self.link_url}{request.path}?{query}>; rel="next"'
        if request.headers.get("if-none-match") == headers["etag"]:
            return 304, headers, b""
        return status, headers, content

    def _route(self, request):
        # Under /api/v3, the fake is an Enterprise Server older than 3.21.
        version = "2022-11-28" if request.path.startswith("/api/v3/") else "2026-03-10"
        request.path = request.path.removeprefix("/api/v3")
        assert request.headers.get("x-github-api-version") == version, f"The API version is not {version}."
        assert "copilot-integration-id" not in request.headers, "That header is for GitHub's own products."
        for method, pattern, template, status, handler in ROUTES:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                values = [unquote(value) for value in match.groups()]
                request.hub, request.repo = self, self.repos.get("/".join(values[:2]).lower())
                self._authenticate(request, in_a_repository=bool(values))
                schemas.check_request(method, template, request.query, request.body)
                return status, schemas.checked_reply(method, template, status, handler(request, *values[2:]))
        raise LookupError("There is no such operation.")

    def _authenticate(self, request, *, in_a_repository):
        given = request.headers.get("authorization")
        if given not in (None, f"Bearer {self.token}"):
            raise Refusal(401, "Bad credentials")
        if not given and not (request.method == "GET" and request.path.startswith("/repos/")):
            raise Refusal(401, "Requires authentication")
        if in_a_repository and (not request.repo or (request.repo.private and not given)):
            raise Refusal(404, "Not Found")


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        url, hub = urlsplit(self.path), self.server.hub
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(sent) if sent else None
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), body, headers)
        if reply := hub.answer(request):
            request.status, headers, content = reply
            self.send_response_only(request.status)
            usual = {"date": format_datetime(hub.now, usegmt=True), "content-type": "application/json"}
            usual["x-ratelimit-limit"] = 5000 if "authorization" in request.headers else 60
            for name, value in (usual | headers | {"content-length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = _handle


def _matches(on, request):
    return all(request.path.endswith(it) if it.startswith("/") else request.method == it for it in on.split())


def _refused(refusal):
    return refusal.status, refusal.headers, json.dumps(refusal.body).encode()


def _with_unknown_fields(value):
    if isinstance(value, list):
        return [_with_unknown_fields(each) for each in value]
    if isinstance(value, dict):
        known = {
            name: each if name == "triggers" else _with_unknown_fields(each) for name, each in value.items()
        }
        return known | {"added_next_year": {"by": ["GitHub"]}}
    return value
