"""Access control, checked on every route."""

import re
import shutil

import httpx
import pytest

from app.server import build_app
from app.web import rendering
from app.web.rendering import static_address
from tests.support.routes import every_route
from tests.support.servers import TOKEN, serving


@pytest.fixture
def stranger(api):
    with httpx.Client(base_url=api.url, trust_env=False) as client:
        yield client


@pytest.fixture
def signed_in(api, stranger):
    stranger.get(api.link)
    return stranger


@pytest.fixture
def routes(api):
    found = [(method, re.sub(r"\{[^}]*\}", "1", path)) for method, path, _ in every_route(build_app(api.ctx))]
    assert {("POST", "/api/v1/automations"), ("POST", "/automations"), ("GET", "/stream")} <= set(found)
    return [*found, ("GET", "/openapi.json"), ("GET", "/no-such-page")]


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}]
)
def test_every_route_but_healthz_refuses_a_missing_token(stranger, routes, headers):
    let_in = [
        path for method, path in routes if stranger.request(method, path, headers=headers).status_code != 401
    ]

    assert let_in == ["/healthz"]


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:7878", "127.0.0.1@evil.example"])
def test_every_route_refuses_a_foreign_host(api, routes, host):
    answers = {
        api.request(method, api.url + path, headers={"Host": host}).status_code for method, path in routes
    }

    assert answers == {403}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_every_route_refuses_a_cross_site_write(signed_in, routes, headers):
    writes = [(method, path) for method, path in routes if method != "GET"]

    assert {signed_in.request(*write, headers=headers).status_code for write in writes} == {403}


def test_a_cookie_may_write_from_the_dashboard_itself(api, signed_in):
    assert signed_in.post("/api/v1/inbox/read", headers={"Sec-Fetch-Site": "same-origin"}).status_code == 200
    assert signed_in.post("/api/v1/inbox/read", headers={"Origin": api.url}).status_code == 200


def test_the_link_sets_a_cookie_that_is_not_the_token_and_redirects(api, stranger):
    response = stranger.get(api.link)

    cookie = response.headers["set-cookie"]
    assert (response.status_code, response.headers["location"]) == (303, "/")
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    [value] = stranger.cookies.values()
    assert (
        httpx.get(api.url, headers={"Authorization": f"Bearer {value}"}, trust_env=False).status_code == 401
    )


def test_the_link_never_leads_to_another_site(api, stranger):
    assert stranger.get(f"{api.url}//evil.example/?token={TOKEN}").headers["location"] == "/evil.example/"


def test_the_cookie_expires(ctx, clock):
    with serving(ctx) as api, httpx.Client(trust_env=False) as browser:
        assert browser.get(api.link, follow_redirects=True).status_code == 200
        clock.sleep(days=31)

        response = browser.get(api.url)

    assert (response.status_code, "dawnrun open" in response.text) == (401, True)


def test_pages_allow_no_inline_script_no_framing_and_show_no_secret(api):
    api.put("/settings/model", json={"model": "m", "model_key": "a-model-key"}).raise_for_status()

    response = api.get(f"{api.url}/settings")

    policy = response.headers["content-security-policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert TOKEN not in response.text and "a-model-key" not in response.text


def test_static_files_need_no_token_and_no_path_leaves_their_folder(stranger):
    assert stranger.get(f"{static_address()}/css/base.css").status_code == 200
    assert stranger.get(f"{static_address()}/%2e%2e/pyproject.toml").status_code == 404


def test_a_browser_may_keep_only_the_static_files_and_an_edit_gives_them_a_new_address(
    api, tmp_path, monkeypatch
):
    page = api.get(api.url)
    linked = re.findall(r'"(/static/[^"]+)"', page.text)

    assert {api.get(api.url + each).headers["cache-control"] for each in linked} == {
        "max-age=31536000, immutable"
    }
    for answer in (page, api.get(f"{api.url}{static_address()}/missing.js")):
        assert answer.headers["cache-control"] == "no-store"
    monkeypatch.setattr(rendering, "STATIC", shutil.copytree(rendering.STATIC, tmp_path / "static"))
    assert static_address.__wrapped__() == static_address()
    (tmp_path / "static/js/review/new.js").write_text("// New.")
    assert static_address.__wrapped__() != static_address()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(api, chunked):
    body = b'{"prompt": "' + b"x" * 2**20 + b'"}'

    response = api.post(
        "/automations",
        content=iter([body]) if chunked else body,
        headers={"Content-Type": "application/json"},
    )

    assert (response.status_code, "1 MiB" in response.json()["message"]) == (413, True)


def test_a_stalled_scheduler_turns_healthz_and_the_status_bar_red(ctx, clock):
    with serving(ctx) as api:
        assert api.get(f"{api.url}/healthz").status_code == 200
        ctx.heartbeat.trouble = lambda awake, real=ctx.heartbeat.trouble: real(awake=awake + 60)

        assert api.get(f"{api.url}/healthz").status_code == 503
        assert "The scheduler has stalled" in api.get(api.url).text
