"""Odd values in every parameter, form field and field of a JSON body. None may cause a 500."""

import json
import os
import re
from html.parser import HTMLParser
from math import ceil
from random import Random
from typing import get_args
from urllib.parse import quote, urlencode

import pytest

from app.core.github.trigger import EVENTS
from app.server import build_app
from app.web.dialog import form as dialog_form
from tests.support.plugins import make_plugin
from tests.support.routes import every_route

# What the two databases take differently.
ODD_TO_STORE = ["a\0b", b"\xed\xa0\x80\xff", "%_\\'\"", str(2**31), str(2**63), "é" * 4000]
# None is an address, or a folder that exists.
ODD = [
    *ODD_TO_STORE,
    *("", " \r\n\t", "\u202e🌅\u2028", "<b>{{ 7 }}</b>", "--help", "*/0 * 31 2 *"),
    *("0", "-1", "0.001", "²", "nan", "1e308", "9" * 5000),
    *("/no/such/folder", "/no" + "o" * 300, "~/no\0such", "~no-such-user/../x"),
    *("0001-01-01", "9999-12-31T2359"),
]
# A 500 ends its connection, which must not take the next request with it.
HEADERS = {"Content-Type": "application/x-www-form-urlencoded", "HX-Request": "true", "Connection": "close"}
# It asks for a call to the model.
NEVER_SENT = {("/api/v1/settings/model", "test")}
# Past this, a body holds an automation's fields, which are sent through the dialog.
MOST_FIELDS = 10
LISTS = {"items", "paths", "file_ids", "subjects", "alert_on"}


class DialogFields(HTMLParser):
    """Each field's value in the blank dialog, and the choices that show it."""

    def __init__(self, html):
        super().__init__()
        self.values, self.shown_by, self._around, self._select = {"host": "local"}, {}, [], None
        self.feed(re.search(r'<form id="automation-form".*?</form>', html, re.DOTALL)[0])

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag != "input":
            self._around.append((attributes.get("data-when") or "").partition("|")[0])
        if tag == "option" and self._select and ("selected" in attributes or not self.values[self._select]):
            self.values[self._select] = attributes["value"]
        if name := attributes.get("name"):
            self.values[name], self._select = attributes.get("value") or "", name if tag == "select" else None
            if attributes.get("type") == "checkbox" and "checked" not in attributes:
                self.values[name] = None
            self.shown_by[name] = dict(re.findall(r"(\w+)=([\w-]+)", " ".join(self._around)))

    def handle_endtag(self, tag):
        self._around.pop()
        self._select = None if tag == "select" else self._select


class Prober:
    def __init__(self, api, repo, plugin, odd):
        self.api, self.odd, self.random = api, odd, Random(1)
        self.faults, self.accepted = [], set()
        api.post("/plugins/add", json={"location": str(plugin)}).raise_for_status()
        automation = api.create(workspace=str(repo))
        self.sound = {"automation_id": automation["id"], "run_id": api.start(automation)["id"]}
        self.sound |= {"location": plugin, "prompt": "true", "agent": "script", "workspace": repo}
        self.dialog = DialogFields(api.get(f"{api.url}/automations/new").text)

    def probe(self, method, path, route):
        parts = {
            "path": {
                each.alias: self._sound_value(each.alias, each.field_info)
                for each in parameters(route, "path")
            },
            "query": {
                each.alias: self._sound_value(each.alias, each.field_info)
                for each in parameters(route, "query")
            },
            "form": {name: self._sound_value(name, field) for name, field in body_fields(route).items()},
        }
        for where, values in parts.items():
            for name in (name for name in values if (path, name) not in NEVER_SENT):
                for value in self.odd:
                    self._send(method, path, name, **parts | {where: values | {name: value}})
        if any(each.call.__module__ == dialog_form.__name__ for each in dependants(route)):
            self._probe_dialog(method, path, parts)

    def _probe_dialog(self, method, path, parts):
        sound = self.dialog.values | {"prompt": "true", "agent": "script", "target": "chat"}
        sound |= {"workspace": self.sound["workspace"], "permission": "read-only"}
        sound |= dict.fromkeys(["repository", "cloud.repository"], self.api.repository)
        if path == "/automations":
            # Were these unsound, every request would be refused before its odd value was looked at.
            saved = self.api.post(self.api.url + path, content=encoded(sound), headers=HEADERS)
            assert saved.is_success, saved.text
        for name in [*sound, "revision"]:
            # Routes share the reading of the form, so one gets every value and the others a few.
            for value in (
                self.odd if path == "/automations" else self.random.sample(self.odd, ceil(len(self.odd) / 12))
            ):
                form = sound | self.dialog.shown_by.get(name, {})
                form["events"] = next((each for each in EVENTS if name in EVENTS[each]), "issue_opened")
                if "automation_id" in parts["path"]:
                    form["revision"] = self.api.read(f"/automations/{self.sound['automation_id']}")[
                        "revision"
                    ]
                self._send(method, path, name, **parts | {"form": form | {name: value}})

    def _sound_value(self, name, field):
        if name in self.sound:
            return self.sound[name]
        choices = [each for each in get_args(field.annotation) if isinstance(each, str)]
        return next(iter(choices), "1") if field.is_required() else None

    def _send(self, method, pattern, name, *, path, query, form):
        filled = re.sub(r"\{(\w+)[^}]*\}", lambda found: quote(spelled(path[found[1]]), safe=""), pattern)
        url = f"{self.api.url}{filled}?{encoded(query)}"
        body, headers = encoded(form), HEADERS
        if pattern.startswith("/api/"):
            body, headers = as_json(form), HEADERS | {"Content-Type": "application/json"}
        with self.api.stream(method, url, content=body, headers=headers) as response:
            if "event-stream" not in response.headers.get("content-type", ""):
                response.read()
        if response.status_code == 500:
            self.faults.append(f"{method} {pattern}: {name} = {(path | query | form)[name]!r:.40}")
        elif response.is_success:
            self.accepted.add(f"{method} {pattern}")


def dependants(holder):
    """A route's own, and those of all that it depends on."""
    dependant = getattr(holder, "dependant", holder)
    yield dependant
    for inner in dependant.dependencies:
        yield from dependants(inner)


def parameters(route, kind):
    return [field for each in dependants(route) for field in getattr(each, f"{kind}_params")]


def body_fields(route):
    annotations = [each.field_info.annotation for each in parameters(route, "body")]
    models = [
        model for each in annotations for model in (each, *get_args(each)) if hasattr(model, "model_fields")
    ]
    return next((model.model_fields for model in models if len(model.model_fields) <= MOST_FIELDS), {})


def as_json(values):
    texts = {name: os.fsdecode(spelled(value)) for name, value in values.items() if value is not None}
    return json.dumps({name: [text] if name in LISTS else text for name, text in texts.items()})


def spelled(value):
    return value if isinstance(value, bytes) else str(value)


def encoded(values):
    return urlencode({name: spelled(value) for name, value in values.items() if value is not None})


@pytest.mark.both_databases
@pytest.mark.timeout(1800)
def test_no_odd_value_in_any_parameter_or_field_causes_a_500(isolated_api, repo, tmp_path, database_url):
    prober = Prober(
        isolated_api, repo, make_plugin(tmp_path / "plugin"), ODD_TO_STORE if database_url else ODD
    )
    routes = [
        each for each in every_route(build_app(isolated_api.ctx)) if getattr(each[2], "dependant", None)
    ]

    # Writes first, so that the pages have odd values to show.
    for method, path, route in sorted(routes, key=lambda each: each[0] == "GET"):
        prober.probe(method, path, route)
    for each in Random(1).sample(isolated_api.read("/automations", limit=10_000)["items"], 15):
        for path in ("/automations/{}", "/automations/{}/edit", "/api/v1/automations/{}/export"):
            assert isolated_api.get(isolated_api.url + path.format(each["id"])).status_code != 500, each

    assert not prober.faults, "\n".join(prober.faults)
    saves = {"POST /automations", "POST /automations/{automation_id:int}", "PUT /api/v1/settings/intent"}
    assert saves <= prober.accepted
    assert (
        isolated_api.get(isolated_api.url).status_code
        == isolated_api.get(f"{isolated_api.url}/settings").status_code
        == 200
    )
