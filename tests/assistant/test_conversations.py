"""The assistant's tools, used by an agent that asks first and by one that does not."""

import json
import re

import pytest

from app.assistant import conversations
from app.mcp.tools import ConfigureAutomation
from app.runs import budgets
from app.runs.execution.agent import assistant_tools
from app.system.client import ASSISTANT_TOOLS_SERVER
from app.system.sandbox.availability import sandbox_status
from tests.support import defaults, fake_agent
from tests.support.needs import need
from tests.support.servers import TOKEN
from tests.support.waiting import eventually

DIGEST = {"name": "Digest", "prompt": "Summarise", "trigger": {"kind": "cron", "expression": "0 9 * * *"}}


def use(tool, *, ask=True, **arguments):
    return {"mcp": ASSISTANT_TOOLS_SERVER, "tool": tool, "arguments": arguments, "ask": ask}


def start(api, *steps):
    prompt = fake_agent.script(*steps, {"say": "Over."})
    return {"id": conversations.start(api.ctx, prompt, agent="fake", workspace=None).id}


def card(api):
    (waiting,) = eventually(lambda: api.read("/approvals")["items"], seconds=60)
    return waiting


def answer(api, waiting, decision):
    api.post(f"/approvals/{waiting['id']}", json={"decision": decision}).raise_for_status()


def automations(api):
    return api.read("/automations")["items"]


@pytest.mark.parametrize("ask", [True, False])
def test_one_card_shows_exactly_what_allowing_it_saves(api, ask):
    chat = start(api, use("configure_automation", ask=ask, **DIGEST))

    waiting = card(api)
    assert automations(api) == []
    answer(api, waiting, "allow")
    api.finish(chat)

    (saved,), shown = automations(api), json.loads(waiting["action"]["arguments"])
    assert shown["definition"].items() <= saved.items()
    assert (saved["agent"], saved["enabled"], saved["needs_review"]) == ("fake", False, True)
    assert api.read("/runs")["items"] == []
    with api.ctx.db.read() as tx:
        assert budgets.used_today(api.ctx, tx).runs == 0


def test_null_counts_as_left_out_and_empty_text_clears(api):
    api.create(check_command="true", gate_command="true")
    nulls = dict.fromkeys(ConfigureAutomation.model_fields)
    daily = {"prompt": "Summarise", "trigger": {"kind": "daily", "time": None, "day": None}}
    edit = {"automation_id": 1, "gate_command": ""}
    chat = start(api, *(use("configure_automation", **nulls | given) for given in (daily, edit)))

    for verb in ("Create", "Change"):
        waiting = card(api)
        assert waiting["subject"].startswith(verb)
        answer(api, waiting, "allow")
    api.finish(chat)

    edited, created = automations(api)
    assert (edited["check_command"], edited["gate_command"]) == ("true", None)
    assert (created["agent"], created["trigger"]) == ("fake", {"kind": "daily", "time": "09:00"})


def test_a_denied_card_changes_nothing(api):
    before = api.create()
    tools = {"configure_automation": {"name": "Other"}, "run_automation": {}, "delete_automation": {}}
    chat = start(api, *(use(tool, ask=False, automation_id=1, **more) for tool, more in tools.items()))

    for verb in ("Change", "Run", "Delete"):
        waiting = card(api)
        assert waiting["subject"].startswith(verb)
        answer(api, waiting, "deny")
    api.finish(chat)

    assert (automations(api), api.read("/runs")["items"]) == ([before], [])


def test_a_card_fails_if_the_automation_changed_while_it_waited(api):
    api.create()
    tools = {"configure_automation": {"name": "Other"}, "run_automation": {}, "delete_automation": {}}
    chat = start(api, *(use(tool, automation_id=1, **more) for tool, more in tools.items()))

    for tool in tools:
        waiting = card(api)
        mine = api.patch("/automations/1", json={"prompt": f"echo {tool}"}).json()
        answer(api, waiting, "allow")
    api.finish(chat)

    assert (automations(api), api.read("/runs")["items"]) == ([mine], [])
    assert api.session(chat).count("changed elsewhere") >= len(tools)


def test_allowing_a_card_starts_the_run_or_deletes_the_automation(api):
    for name in ("Kept", "Gone"):
        api.create(name=name)
    chat = start(api, use("run_automation", automation_id=1), use("delete_automation", automation_id=2))

    for _ in range(2):
        answer(api, card(api), "allow")
    api.finish(chat)

    assert [each["name"] for each in automations(api)] == ["Kept"]
    assert [run["automation_id"] for run in api.read("/runs")["items"]] == [1]


def test_a_card_stays_open_after_the_tool_call_times_out_but_not_after_a_stop(api, monkeypatch):
    monkeypatch.setattr(assistant_tools, "TOOL_WAIT_SECONDS", 0)
    chat = start(api, use("configure_automation", **DIGEST))
    eventually(lambda: api.session(chat).endswith("Over."), seconds=60)

    answer(api, card(api), "allow")
    api.finish(chat)
    again = fake_agent.script(use("configure_automation", **DIGEST))
    api.post(f"/runs/{chat['id']}/follow-ups", json={"prompt": again}).raise_for_status()
    card(api)
    api.post(f"/runs/{chat['id']}/stop")
    api.finish(chat)

    assert (len(automations(api)), api.read("/approvals")["items"]) == (1, [])


def test_a_chat_that_goes_on_no_longer_says_that_it_was_stopped(api):
    chat = start(api, use("configure_automation", **DIGEST))
    card(api)
    api.post(f"/runs/{chat['id']}/stop")
    api.finish(chat)

    api.post(f"/runs/{chat['id']}/follow-ups", json={"prompt": "Go on."}).raise_for_status()

    assert api.finish(chat)["message"] is None


def test_the_assistants_key_only_reads_and_proposes_and_expires_with_its_turn(api):
    chat = start(api, use("configure_automation", **DIGEST))
    waiting = card(api)
    (key,) = assistant_tools._by_key
    as_chat = {"headers": {"Authorization": f"Bearer {key}"}}

    assert key != TOKEN
    assert api.get("/automations", **as_chat).status_code == 200
    assert api.post("/automations", json=DIGEST, **as_chat).status_code == 403
    assert api.post(f"/approvals/{waiting['id']}", json={"decision": "allow"}, **as_chat).status_code == 403
    assert api.get(f"{api.url}/settings", **as_chat).status_code == 403
    assert api.post(f"{api.url}/chat/proposals/automations", json=DIGEST, **as_chat).status_code == 409
    answer(api, waiting, "deny")
    api.finish(chat)
    assert api.get("/automations", **as_chat).status_code == 401


def test_only_the_assistant_gets_the_tools(api):
    telling = {"tell": "session"}
    run = api.run_now(api.create(fake_agent.script(telling), agent="fake"))
    api.finish(chat := start(api, telling))

    assert ASSISTANT_TOOLS_SERVER not in api.session(run)
    assert ASSISTANT_TOOLS_SERVER in api.session(chat)


def test_an_edits_card_highlights_what_changes_and_shows_what_was_already_chosen(api):
    api.create(allowed_commands=["make <all>"], check_command="pytest", enabled=True)
    edit = use("configure_automation", automation_id=1, permission="edit", check_command=None)
    chat = start(api, edit)

    waiting = card(api)
    shown = api.get(f"{api.url}/runs/{chat['id']}").text.partition('class="proposal"')[2]
    answer(api, waiting, "allow")
    api.finish(chat)

    assert re.findall(r"<dt>([\w ]+) <span[^>]*>changed", shown) == ["Permissions", "Check command"]
    assert "make &lt;all&gt;" in shown
    (saved,) = automations(api)
    assert (saved["permission"], saved["check_command"], saved["enabled"]) == ("edit", None, False)


def test_a_card_says_that_an_automation_has_no_sandbox(api):
    api.create(permission="full")
    chat = start(api, use("run_automation", automation_id=1))

    card(api)

    assert "no sandbox" in api.get(f"{api.url}/runs/{chat['id']}").text.partition('class="proposal"')[2]


def test_the_chat_is_sandboxed_and_proposes_the_same_defaults_as_every_other_way_in(api, repo):
    chat = start(api, use("configure_automation", **defaults.may_edit(repo)))

    answer(api, card(api), "allow")

    assert api.finish(chat)["sandbox"] == "strict"
    assert defaults.of(*automations(api)) == defaults.WITH_COMMANDS


def test_the_assistant_cannot_propose_full(api):
    api.create()
    new, edit = DIGEST | {"permission": "full"}, {"automation_id": 1, "permission": "full"}

    api.finish(chat := start(api, use("configure_automation", **new), use("configure_automation", **edit)))

    assert api.get(f"{api.url}/runs/{chat['id']}").text.count("Only the user can turn the sandbox off") == 2
    assert [each["permission"] for each in automations(api)] == ["read-only"]


def test_an_agents_own_request_cannot_pass_for_a_proposal(api):
    (api.ctx.folder.root / "policy.toml").write_text('[tools]\napprove = ["dawnrun-chat/*"]')
    chat = start(api, use("configure_automation", **DIGEST))

    waiting = card(api)
    shown = api.get(f"{api.url}/runs/{chat['id']}").text
    answer(api, waiting, "deny")
    api.finish(chat)

    assert "Use this tool?" in shown and "this automation?" not in shown


def test_the_assistant_is_shown_neither_the_token_nor_the_data_folder(api):
    need(sandbox_status().enforced, "a sandbox")
    listing = {"run": f"ls {api.ctx.folder.root}; env", "ask": False}
    api.finish(chat := start(api, listing))

    (output,) = {
        event["data"]["output"]
        for event in api.read(f"/runs/{chat['id']}/events")["items"]
        if event["kind"] == "tool" and event["data"]["output"]
    }
    assert "DAWNRUN_RUN_ID" in output
    assert not re.search(r"dawnrun\.db|server\.url|DAWNRUN_TOKEN", output)


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"agent": "script"}, "agent"), ({"prompt": " "}, "prompt"), ({"workspace": "nowhere"}, "workspace")],
)
def test_a_conversation_that_cannot_start_names_the_field(api, fields, field):
    typed = {"prompt": "Hello", "agent": "fake"} | fields

    refusal = api.post("/chats", json=typed)

    assert (refusal.status_code, refusal.json()["field"]) == (422, field)
