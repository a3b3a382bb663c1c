"""`dawnrun mcp`, through the official client."""

import asyncio
import sys

import mcp
import pytest

from tests.support import defaults, forks
from tests.support.terminal import environment_for, found_by_clients

DIGEST = {"name": "Digest", "prompt": "echo new", "agent": "script", "trigger": {"kind": "daily"}}


@pytest.fixture
def api(api):
    with found_by_clients(api):
        yield api


def talk(settings, conversation, **variables):
    command, *arguments = forks.command("app")
    program = mcp.StdioServerParameters(
        command=command, args=[*arguments, "mcp"], env=environment_for(settings.home) | variables
    )

    async def session():
        async with mcp.Client(mcp.stdio_client(program, errlog=sys.__stderr__)) as client:
            return await conversation(client)

    return asyncio.run(session())


def call(settings, *calls, **variables):
    """Each result, or the words of its error."""

    async def conversation(client):
        results = [await client.call_tool(*each) for each in calls]
        return [each.content[0].text if each.is_error else each.structured_content for each in results]

    return talk(settings, conversation, **variables)


def test_tools_declare_whether_they_change_things_even_with_no_server(settings):
    tools = talk(settings, lambda client: client.list_tools()).tools

    hints = {
        tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools
    }
    reading = ["list_automations", "get_run", "get_inbox", "list_runs", "list_findings", "get_diff"]
    assert hints == dict.fromkeys(reading, (True, False)) | dict.fromkeys(
        ["configure_automation", "run_automation", "delete_automation"], (False, True)
    )
    assert "not running" in call(settings, ("list_automations", {}))[0]


def test_it_gives_the_same_defaults_as_every_other_way_in_and_cannot_leave_the_sandbox(api, settings, repo):
    _, *refusals = call(
        settings,
        ("configure_automation", defaults.may_edit(repo)),
        ("configure_automation", DIGEST | {"permission": "full"}),
        ("configure_automation", {"automation_id": 1, "permission": "full"}),
        ("configure_automation", {"automation_id": 1, "sandbox": "off"}),
    )

    assert ["Only the user can" in each for each in refusals[:2]] == [True, True]
    assert "sandbox" in refusals[2]
    assert defaults.of(*api.read("/automations")["items"]) == defaults.WITH_COMMANDS


def test_null_clears_a_field_that_can_be_empty_and_only_where_that_is_meant(api, settings, repo):
    api.create(name="Mine", workspace=str(repo))

    edit = {"automation_id": 1, "workspace": None}

    unmeant, meant = call(
        settings,
        ("configure_automation", edit | {"name": None, "prompt": "true"}),
        ("configure_automation", edit),
    )

    assert (str(repo) in str(unmeant), str(repo) in str(meant)) == (True, False)
    assert api.read("/automations/1")["workspace"] is None


def test_what_an_agent_creates_or_changes_is_disabled_and_cannot_run(api, settings):
    api.create(name="Mine", enabled=True, trigger={"kind": "hourly"})

    created, edited, stale, *refused = call(
        settings,
        ("configure_automation", DIGEST),
        ("configure_automation", {"automation_id": 1, "revision": 1, "prompt": "echo other"}),
        ("configure_automation", {"automation_id": 1, "revision": 1, "prompt": "echo late"}),
        ("run_automation", {"automation_id": 1}),
        ("run_automation", {"automation_id": 2}),
    )

    assert (created["status"], edited["status"]) == ("created", "updated")
    assert created["review_at"] == f"{api.url}/automations/2/edit"
    assert "changed elsewhere" in stale
    assert all("nobody has reviewed it" in each for each in refused)
    saved = [
        (each["prompt"], each["trigger"]["kind"], each["enabled"], each["needs_review"])
        for each in api.read("/automations")["items"]
    ]
    assert saved == [("echo other", "hourly", False, True), ("echo new", "daily", False, True)]


def test_an_agents_edit_of_a_member_reaches_neither_its_group_nor_a_new_folder(api, settings, repo, tmp_path):
    fields = {"prompt": "echo all", "agent": "script", "workspaces": [str(repo)]}
    path = "/groups/" + api.post("/groups", json=fields).json()["id"]

    (edited,) = call(settings, ("configure_automation", {"automation_id": 1, "prompt": "echo agent"}))

    assert edited["automation"]["own_fields"] == ["prompt"]
    added = api.patch(path, json={"workspaces": [str(repo), str(tmp_path)]}).json()["members"][1]
    assert (added["prompt"], added["needs_review"]) == ("echo all", False)


def test_an_automation_is_run_read_and_deleted(api, settings):
    api.create("echo found it", name="Mine")

    assert call(settings, ("run_automation", {"automation_id": 1})) == [{"status": "started", "run_id": 1}]
    api.finish({"id": 1})
    listed, run, deleted, gone = call(
        settings,
        ("list_automations", {}),
        ("get_run", {"automation_id": 1}),
        ("delete_automation", {"automation_id": 1}),
        ("get_run", {"run_id": 1}),
    )

    assert [(each["name"], each["latest_run"]["status"]) for each in listed["automations"]] == [
        ("Mine", "completed")
    ]
    assert (run["output"].strip(), deleted) == ("found it", {"status": "deleted"})
    assert "There is no run 1" in gone


def test_a_mistake_names_its_field(api, settings):
    mistakes = call(
        settings,
        ("configure_automation", DIGEST | {"enabled": True}),
        ("list_automations", {"filter": "x"}),
        ("configure_automation", DIGEST | {"trigger": {"kind": "cron", "expression": "0 24 * * *"}}),
        ("configure_automation", DIGEST | {"agent": "nobody"}),
        ("configure_automation", {"agent": "script"}),
    )

    fields = [mistake.partition(":")[0] for mistake in mistakes]
    assert fields == ["enabled", "filter", "trigger.cron.expression", "agent", "prompt"]
    assert api.read("/automations")["items"] == []


def test_inside_a_run_the_tools_only_read(api, settings):
    api.create(name="Mine")

    *refused, listed = call(
        settings,
        ("configure_automation", DIGEST),
        ("run_automation", {"automation_id": 1}),
        ("delete_automation", {"automation_id": 1}),
        ("list_automations", {}),
        DAWNRUN_RUN_ID="7",
    )

    assert all("inside one of its runs" in each for each in refused)
    assert [(each["name"], each["latest_run"]) for each in listed["automations"]] == [("Mine", None)]


def test_an_agent_can_read_what_happened_and_changes_nothing_by_it(api, settings, repo):
    earlier = api.run_now(api.create("echo Long ago", name="Old"))
    finding = '{"key": "k", "severity": "high", "title": "A leak"}'
    script = f"""echo '{finding}' >> "$DAWNRUN_FINDINGS_FILE"; echo mended > README.md; echo Mended it"""
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = api.run_now(api.create(script, name="Audit", **fields))
    unread = api.read("/inbox")["unread"]

    inbox, recent, found, findings, diff, rest = call(
        settings,
        ("get_inbox", {}),
        ("list_runs", {"since": earlier["finished_at"]}),
        ("list_runs", {"query": "ago"}),
        ("list_findings", {"severity": "high"}),
        ("get_diff", {"run_id": run["id"]}),
        ("get_diff", {"run_id": run["id"], "offset": 5}),
    )

    assert [row["section"] for row in inbox["items"]] == ["changes", "findings", "answers"]
    assert [(each["automation"], each["output"].strip()) for each in recent["runs"]] == [
        ("Audit", "Mended it")
    ]
    assert [each["id"] for each in found["runs"]] == [earlier["id"]]
    assert [(each["automation"], each["title"]) for each in findings["findings"]] == [("Audit", "A leak")]
    assert "+mended" in diff["patch"]
    assert rest == {"patch": diff["patch"][5:], "next": None}
    assert api.read("/inbox")["unread"] == unread > 0
