"""What a program can do that is usually done in the dashboard: settings, copies and unread runs."""

import json
import re

from app.core.automation_files.schema import file_schema
from app.mcp.tools import RESULT_TOOLS, TOOLS
from tests.support.repositories import make_repository


def test_a_change_of_settings_leaves_the_others_and_shows_no_secret(api):
    api.post("/alert-addresses", json={"url": "json://alerts.test/a-secret"}).raise_for_status()
    api.patch("/settings", json={"budget": {"usd": 5}, "retention_days": 30}).raise_for_status()

    changed = api.patch("/settings", json={"paused": True})

    assert changed.json() == api.read("/settings")
    assert (changed.json()["budget"]["usd"], changed.json()["retention_days"]) == (5, 30)
    assert "a-secret" not in changed.text
    assert "paused" in api.post(f"/automations/{api.create()['id']}/runs").json()["message"]
    assert api.patch("/settings", json={"alert_addresses": []}).status_code == 422


def test_a_duplicate_is_disabled_and_brings_the_rest_of_its_group(api, repo, tmp_path):
    other = str(make_repository(tmp_path / "other"))
    original = api.create(name="Audit", enabled=True, workspace=str(repo))
    api.patch(f"/automations/{original['id']}", json={"more_workspaces": [other]}).raise_for_status()

    copy = api.post(f"/automations/{original['id']}/duplicate")

    members = api.read(f"/groups/{copy.json()['group_id']}")["members"]
    assert (copy.status_code, len(api.read("/automations")["items"])) == (201, 4)
    assert {(each["name"], each["workspace"], each["enabled"]) for each in members} == {
        ("Audit Copy", folder, False) for folder in (str(repo), other)
    }


def test_a_run_is_marked_read_and_unread(api):
    url = f"/runs/{api.run_now(api.create())['id']}"

    for state, unread in (("read", 0), ("unread", 1)):
        assert api.post(f"{url}/{state}").status_code == 204
        assert api.read("/inbox")["unread"] == unread


def test_a_misspelt_input_starts_no_run(api):
    refused = api.post(f"/automations/{api.create()['id']}/runs", json={"inputs": "Look at zlib"})

    assert (refused.status_code, refused.json()["field"], api.read("/runs")["items"]) == (422, "inputs", [])


def test_files_that_are_chosen_by_id_are_applied_only_as_they_were_seen(api, repo):
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    url = f"/runs/{api.run_now(api.create('echo a > a; echo b > b', **fields))['id']}"
    first, _ = api.read(f"{url}/change")["files"]

    assert api.post(f"{url}/apply", json={"file_ids": [first["id"], "of-an-earlier-diff"]}).status_code == 409
    assert api.post(f"{url}/apply", json={"file_ids": [first["id"]]}).json()["files_left"] == 1
    assert [(repo / name).exists() for name in "ab"] == [True, False]


def test_the_description_lists_every_refusal_as_json(api):
    document = api.get(f"{api.url}/openapi.json").json()
    answers = [each["responses"] for path in document["paths"].values() for each in path.values()]

    assert {tuple(each[status]["content"]) for each in answers for status in ("404", "422")} == {
        ("application/json",)
    }
    assert "Mistake" in document["components"]["schemas"]


def test_every_schema_gives_the_limits_of_numbers_in_json_schemas_words(api):
    tools = [tool.model_json_schema() for tool in (TOOLS | RESULT_TOOLS).values()]

    for schema in (api.get(f"{api.url}/openapi.json").json(), file_schema(), tools):
        words = set(re.findall(r'"(\w+)": \d', json.dumps(schema)))
        assert "minimum" in words and words.isdisjoint({"ge", "gt", "le", "lt"})
