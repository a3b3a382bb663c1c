import pytest

from app.automations import templates
from tests.support.fake_agent import script
from tests.support.waiting import eventually


def test_a_prompt_and_an_agent_are_enough(api):
    created = api.post(
        "/automations", json={"prompt": "Summarise  the\nlast day's commits " + "x" * 40, "agent": "builtin"}
    )

    assert created.status_code == 201
    defaults = {"name": "Summarise the last day's commits", "enabled": False, "trigger": {"kind": "manual"}}
    defaults |= {
        "permission": "read-only",
        "isolation": "folder",
        "host": "local",
        "revision": 1,
        "next_run_at": None,
    }
    assert created.json().items() >= defaults.items()


def test_a_full_definition_comes_back_as_it_was_sent(api, repo):
    sent = {
        "name": "Commit digest",
        "enabled": True,
        "trigger": {"kind": "cron", "expression": "0 9,17 * * MON-FRI", "zone": "Europe/Oslo"},
        "workspace": str(repo),
        "isolation": "worktree",
        "allowed_commands": ["pytest *"],
        "approval_wait_seconds": 0,
        "check_command": "pytest",
    }

    stored = api.read(f"/automations/{api.create(**sent)['id']}")

    assert stored.items() >= (sent | {"base_branch": "main"}).items()
    assert stored["next_run_at"].endswith(":00:00Z")


@pytest.mark.parametrize(
    ("mistake", "field", "cause"),
    [
        ({"colour": "red"}, "colour", "Unknown field"),
        ({"prompt": " \n"}, "prompt", "empty"),
        ({"prompt": "x" * 200_001}, "prompt", "200,000"),
        ({"prompt": "a\0b"}, "prompt", "NUL"),
        ({"name": "x" * 201}, "name", "200"),
        ({"agent": None}, "agent", "Choose an agent"),
        ({"agent": "clippy"}, "agent", "clippy"),
        ({"permission": "ask"}, "permission", "cannot ask"),
        ({"trigger": {"kind": "cron", "expression": "0 24 * * *"}}, "trigger.cron.expression", "hour"),
        (
            {"trigger": {"kind": "cron", "expression": "* * * * *", "zone": "Mars"}},
            "trigger.cron.zone",
            "Mars",
        ),
        ({"trigger": {"kind": "daily", "time": "25:00"}}, "trigger.daily.time", "24-hour"),
        ({"trigger": {"kind": "manual", "time": "09:00"}}, "trigger.manual.time", "Unknown field"),
        ({"workspace": "relative/path"}, "workspace", "full path"),
        ({"workspace": "/no/such/folder"}, "workspace", "no folder"),
        ({"workspace": "/", "isolation": "worktree"}, "isolation", "not a git repository"),
        ({"isolation": "worktree"}, "isolation", "needs a workspace"),
        ({"timeout_seconds": True}, "timeout_seconds", "number"),
        ({"host": "build-box"}, "host", "build-box"),
        ({"plugins": ["/nowhere"]}, "plugins", "no enabled plugin"),
    ],
)
def test_bad_input_names_the_field_and_the_cause(api, mistake, field, cause):
    response = api.post("/automations", json={"prompt": "true", "agent": "script"} | mistake)

    assert (response.status_code, response.json()["field"]) == (422, field)
    assert cause in response.json()["message"]


def test_a_mistake_in_an_edited_trigger_is_named_as_in_a_new_one(api):
    edit = {"trigger": {"kind": "cron", "expression": "0 24 * * *"}}

    response = api.patch(f"/automations/{api.create()['id']}", json=edit)

    assert (response.status_code, response.json()["field"]) == (422, "trigger.cron.expression")


def test_patch_replaces_the_trigger_whole_and_refuses_a_stale_revision(api):
    automation = api.create(name="Kept", trigger={"kind": "weekly", "day": "fri", "time": "17:00"})
    path = f"/automations/{automation['id']}"

    patched = api.patch(path, json={"revision": 1, "trigger": {"kind": "weekly"}}).json()
    stale = api.patch(path, json={"revision": 1, "name": "Lost"})

    assert (patched["name"], patched["revision"]) == ("Kept", 2)
    assert patched["trigger"] == {"kind": "weekly", "day": "mon", "time": "09:00"}
    assert (stale.status_code, api.read(path)["name"]) == (409, "Kept")
    assert api.patch(path, json={"prompt": None}).status_code == 422


def test_run_now_returns_the_active_run_which_also_blocks_deletion(api):
    automation = api.create("sleep 600")
    path = f"/automations/{automation['id']}"
    first, second = api.post(f"{path}/runs"), api.post(f"{path}/runs")
    assert (first.status_code, second.status_code, second.json()["id"]) == (201, 200, first.json()["id"])
    assert api.delete(path).status_code == 409

    api.post(f"/runs/{first.json()['id']}/stop")
    assert api.finish(first.json())["status"] == "cancelled"

    assert api.post(f"/runs/{first.json()['id']}/stop").status_code == 200
    assert api.delete(path).status_code == 204
    assert (api.get(path).status_code, api.read("/runs")["items"]) == (404, [])


@pytest.mark.both_databases
def test_lists_continue_from_a_cursor(api):
    automations = [api.create("true") for _ in range(3)]
    runs = [api.run_now(automations[number % 2]) for number in range(5)]

    def walk(path, **params):
        page = api.read(path, limit=2, **params)
        rest = walk(path, **params | {"cursor": page["next"]}) if page["next"] else []
        return [item["id"] for item in page["items"]] + rest

    assert walk("/automations") == [automation["id"] for automation in automations]
    assert walk("/runs") == [run["id"] for run in reversed(runs)]
    assert walk("/runs", automation_id=automations[1]["id"]) == [runs[3]["id"], runs[1]["id"]]
    assert walk("/agents")[:3] == ["builtin", "script", "updater"]
    assert walk("/templates") == [each.key for each in templates.built_in()]


def test_a_runs_approval_diff_and_events_are_served(api, repo):
    steps = script({"write": "a.txt", "text": "hello\n"}, {"say": "Written."})
    run = api.start(
        api.create(steps, agent="fake", permission="ask", workspace=str(repo), isolation="worktree")
    )

    [approval] = eventually(lambda: api.read("/approvals")["items"])
    assert (approval["run_id"], "+hello" in approval["action"]["diff"]) == (run["id"], True)
    api.post(f"/approvals/{approval['id']}", json={"decision": "allow"}).raise_for_status()

    assert api.finish(run)["output"] == "Written."
    assert "+hello" in api.get(f"/runs/{run['id']}/diff").text
    assert api.session(run).endswith("Written.")


def test_an_export_holds_only_the_blueprints_fields(api, repo):
    hourly = api.create(
        "Look", name="Wait... done", workspace=str(repo), trigger={"kind": "hourly", "minute": 20}
    )
    abroad = api.create(trigger={"kind": "cron", "expression": "0 9 * * *", "zone": "Pacific/Chatham"})

    text = api.get(f"/automations/{hourly['id']}/export").text

    assert '"20 * * * *"' in text and str(repo) not in text and "script" not in text
    assert "Pacific/Chatham" in api.get(f"/automations/{abroad['id']}/export").json()["message"]


def test_what_an_agent_saves_is_neither_run_nor_enabled_from_outside_the_dashboard(api):
    created = api.post(
        "/automations?by=agent", json={"prompt": "true", "agent": "script", "enabled": True}
    ).json()
    path = f"/automations/{created['id']}"
    assert (created["enabled"], created["needs_review"]) == (False, True)

    assert api.post(f"{path}/runs").status_code == api.patch(path, json={"enabled": True}).status_code == 409
    assert api.patch(path, json={"name": "Renamed"}).json()["needs_review"]


@pytest.mark.parametrize("unknown", ["999", "nope", "-1", "9" * 30, "9" * 5000], ids=lambda text: text[:40])
def test_an_unknown_id_is_not_found(api, unknown):
    assert api.get(f"/automations/{unknown}").status_code == api.get(f"/runs/{unknown}").status_code == 404
