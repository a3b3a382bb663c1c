"""Authenticates requests and adds security headers.

The server can run commands, so every request is refused unless a rule here allows it.
"""

import hashlib
import hmac
import re
from datetime import timedelta
from urllib.parse import parse_qs, quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.automations.triggers import webhook
from app.context import Context
from app.core.limits import BODY_BYTES, MIB
from app.runs.execution.agent import assistant_tools
from app.system.client import PROPOSALS
from app.web.errors import error_response

SIGNED_IN_FOR = timedelta(days=30)
SIGN_IN = "/sign-in"
PATH_CHARACTERS = 1000
OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
# Each has a secret of its own, which its route checks.
WEBHOOK = re.compile(rf"{webhook.ADDRESS}/[0-9]{{1,10}}")
ASSISTANT_MAY_READ = re.compile(r"/api/v1/(automations|runs)(/[0-9]+)?")
FOREIGN_HOST = "Dawnrun answers only to 127.0.0.1, localhost and its `public_url`. Use one of those."
OTHER_SITE = "Another site may not change anything here. Use the dashboard itself."
TOKEN_PLACE = "The token is in the file `token` in Dawnrun's data folder."
TOO_LARGE = f"The request is past the limit of {BODY_BYTES // MIB} MiB. Send less."

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Otherwise nginx holds live updates back.
    "X-Accel-Buffering": "no",
}


class AccessMiddleware:
    def __init__(self, app: ASGIApp, ctx: Context) -> None:
        self._app = app
        self._ctx = ctx
        self._clock = ctx.clock
        self._token = ctx.settings.access_token().encode()
        self._public = urlsplit(ctx.settings.public_url or "")
        # Cookies are shared between ports, so each data folder needs a name of its own.
        self._cookie = f"dawnrun-{self._signature('name')[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            receive = _with_size_limit(receive)
            app = await self._refusal_or_sign_in(Request(scope, receive)) or self._app
            await app(scope, receive, _with_headers(send, static=scope["path"].startswith("/static/")))

    async def _refusal_or_sign_in(self, request: Request) -> Response | None:
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if not (OWN_HOST.fullmatch(request.headers.get("host", "")) or self._has_public_host(request)):
            return error_response(request, 403, FOREIGN_HOST)
        if reads and (path == "/healthz" or path.startswith("/static/")):
            return None
        if reads and not path.startswith("/api/") and self._is_token(request.query_params.get("token", "")):
            return self._sign_in(request, path)
        if request.method == "POST" and WEBHOOK.fullmatch(path) and not self._is_signed_in(request):
            return None
        if request.method == "POST" and path == SIGN_IN:
            return await self._sign_in_by_form(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        key = bearer.strip() if scheme.lower() == "bearer" else ""
        if turn := assistant_tools.with_key(self._ctx, key):
            if not (path.startswith(f"{PROPOSALS}/") or (reads and ASSISTANT_MAY_READ.fullmatch(path))):
                return error_response(
                    request, 403, "A chat may only read automations and runs, and propose changes."
                )
            request.scope["assistant_turn"] = turn
        elif not self._is_token(key):
            if not self._is_signed_in(request):
                return error_response(request, 401, _sign_in_instructions(path))
            if not (reads or self._is_same_origin(request)):
                return error_response(request, 403, OTHER_SITE)
        if len(path) > PATH_CHARACTERS:
            return error_response(request, 404, "There is nothing at so long an address.")
        if int(request.headers.get("content-length", 0)) > BODY_BYTES:
            return error_response(request, 413, TOO_LARGE)
        return None

    def _is_token(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self._token)

    def _has_public_host(self, request: Request) -> bool:
        # Some proxies spell out the port that the scheme implies.
        usual_port = ":443" if self._public.scheme == "https" else ":80"
        host = request.headers.get("host", "").lower()
        return bool(public := self._public.netloc) and host in (public, public + usual_port)

    def _came_by_https(self, request: Request) -> bool:
        """Returns whether the browser used HTTPS, also behind a proxy that replaces the `Host`."""
        return self._public.scheme == "https" and (
            self._has_public_host(request)
            or request.headers.get("origin") == self._public.geturl()
            or request.headers.get("x-forwarded-proto") == "https"
        )

    def _is_same_origin(self, request: Request) -> bool:
        if site := request.headers.get("sec-fetch-site"):
            return site == "same-origin"
        if (origin := request.headers.get("origin")) and origin == self._public.geturl():
            return True
        return not self._has_public_host(request) and origin == f"http://{request.headers['host']}"

    async def _sign_in_by_form(self, request: Request) -> Response:
        """Signs in with the token in the body, which stays out of a proxy's log and the browser's history."""
        if not self._is_same_origin(request):
            return error_response(request, 403, OTHER_SITE)
        try:
            body = await request.body()
        except HTTPException:
            return error_response(request, 413, TOO_LARGE)
        token = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
        if not self._is_token(token.strip()):
            return error_response(request, 401, f"That is not the token. {TOKEN_PLACE}")
        return self._sign_in(request, request.query_params.get("then", "/"))

    def _sign_in(self, request: Request, path: str) -> Response:
        expiry = str(int((self._clock.now() + SIGNED_IN_FOR).timestamp()))
        # One slash only: two would name another site.
        response = RedirectResponse("/" + quote(path.lstrip("/")), 303)
        # Lax, so that the link in an alert opens its run.
        lifetime = int(SIGNED_IN_FOR.total_seconds())
        response.set_cookie(
            self._cookie,
            f"{expiry}.{self._signature(expiry)}",
            lifetime,
            secure=self._came_by_https(request),
            httponly=True,
            samesite="lax",
        )
        return response

    def _is_signed_in(self, request: Request) -> bool:
        expiry, _, signature = request.cookies.get(self._cookie, "").partition(".")
        genuine = hmac.compare_digest(signature.encode(), self._signature(expiry).encode())
        return genuine and expiry.isdecimal() and int(expiry) > self._clock.now().timestamp()

    def _signature(self, text: str) -> str:
        return hmac.new(self._token, text.encode(), hashlib.sha256).hexdigest()


def _sign_in_instructions(path: str) -> str:
    if path.startswith("/api/"):
        return f"Send `Authorization: Bearer TOKEN`. {TOKEN_PLACE}"
    return f"On Dawnrun's own machine, run `dawnrun open`. Elsewhere, paste the token. {TOKEN_PLACE}"


def _with_size_limit(receive: Receive) -> Receive:
    """Refuses a body once it passes the limit. A chunked body states no length, so it is counted."""
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
        return message

    return counting


def _with_headers(send: Send, *, static: bool) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            keeping = "max-age=31536000, immutable" if static and message["status"] < 400 else "no-store"
            MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": keeping})
        await send(message)

    return sending
