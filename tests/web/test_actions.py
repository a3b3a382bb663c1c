"""Every action is a route of the API, which the dashboard's buttons and forms call."""

import re
from urllib.parse import unquote

import pytest

from app.server import build_app
from app.system.bundled import STATIC, TEMPLATES
from app.system.client import PROPOSALS
from tests.support.routes import every_route

# The dialog's own form, with fields and units that are not the API's, and the route that does the same there.
DIALOG = {
    ("POST", "/automations"): ("POST", "/api/v1/automations"),
    ("POST", "/automations/1"): ("PATCH", "/api/v1/automations/1"),
    ("POST", "/groups/1"): ("PATCH", "/api/v1/groups/1"),
    ("POST", "/dialog/trials"): ("POST", "/api/v1/trials"),
}
# These take a body, and change nothing.
ONLY_RENDER = {
    "/automations/import",
    "/dialog/hints",
    "/dialog/choices",
    "/dialog/commands",
    "/dialog/catalog",
    "/dialog/secrets",
}


@pytest.fixture
def routes(ctx):
    return {(method, re.sub(r"\{[^}]*\}", "1", path)) for method, path, _ in every_route(build_app(ctx))}


def test_no_action_lacks_a_route_in_the_api(routes):
    elsewhere = {
        (method, path)
        for method, path in routes
        if method != "GET"
        and path not in ONLY_RENDER
        and not path.startswith(("/api/v1/", "/hooks/", PROPOSALS))
    }

    assert elsewhere == DIALOG.keys()
    assert set(DIALOG.values()) <= routes


def test_every_button_and_form_names_a_route(routes):
    markup = "".join(file.read_text() for file in TEMPLATES.rglob("*.html"))
    scripts = "".join(file.read_text() for file in STATIC.glob("js/**/*.js"))
    named = re.findall(r'hx-(get|post|put|patch|delete)="([^"?]+)', markup)
    named += [("post", path) for path in re.findall(r'request\(["`]([^"`]+)["`], \{ method: "POST"', scripts)]

    def exists(method, path):
        pattern = re.sub(r"\$?\{+.*?\}+", ".*", path)
        return any(method.upper() == each and re.fullmatch(pattern, address) for each, address in routes)

    assert len(named) > 80
    assert [each for each in named if not exists(*each)] == []


def test_only_the_dashboard_is_told_what_to_say_and_where_to_go(api):
    path = f"/automations/{api.create('sleep 100')['id']}/runs"

    by_program, by_page = api.post(path), api.post(path, headers={"HX-Request": "true"})
    stopped = api.post("/runs/1/stop", headers={"HX-Request": "true"})

    assert [name for name in by_program.headers if name.startswith("dawnrun")] == []
    assert (by_program.status_code, by_page.status_code, by_page.headers["dawnrun-go"]) == (
        201,
        200,
        "/runs/1",
    )
    assert unquote(stopped.headers["dawnrun-say"]).startswith("Stopping.")
