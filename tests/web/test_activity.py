import pytest

from tests.support.fake_agent import script

# In the sandbox, a read-only run may try any command.
REFUSES = {"permission": "read-only", "sandbox": "off"}


def actions(dawnrun, run):
    entries = (each for each in dawnrun.activity(run) if each.kind != "model")
    return [(each.subject, each.decision, each.decided_by) for each in entries]


def run_of(dawnrun, *steps, **fields):
    return dawnrun.run_now(dawnrun.create(script(*steps, {"say": "Done."}), agent="fake", **fields))


@pytest.mark.both_databases
def test_each_action_has_one_entry_with_its_decision(dawnrun):
    steps = {"run": "pwd", "ask": False}, {"run": "touch x"}, {"run": "pwd"}, {"run": "touch x"}

    assert actions(dawnrun, run_of(dawnrun, *steps, **REFUSES)) == [
        ("pwd", None, None),
        ("touch x", "refused", "level"),
        ("pwd", "allowed", "level"),
        ("touch x", "refused", "level"),
    ]


def test_an_agent_that_asks_before_it_reports_a_call_gets_one_entry_too(dawnrun):
    call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "touch x"}}
    reported = {"sessionUpdate": "tool_call", "status": "failed", **call}

    run = run_of(dawnrun, {"ask": call}, {"update": reported}, **REFUSES)

    assert actions(dawnrun, run) == [("touch x", "refused", "level")]


@pytest.mark.parametrize("permission", ["read-only", "ask", "edit", "auto"])
def test_a_file_that_the_allow_list_opens_is_credited_to_it(dawnrun, tmp_path, permission):
    (file := tmp_path / "outside.txt").write_text("text")
    steps = {"read": str(file)}, {"write": str(file), "text": "new"}

    run = run_of(dawnrun, *steps, permission=permission, allowed_paths=[str(file)])

    assert actions(dawnrun, run) == [(str(file), "allowed", "allow-list")] * 2


def test_an_entry_of_a_deleted_run_has_no_link(api):
    deleted, kept = (api.run_now(api.create(script({"say": "Hi"}), agent="fake")) for _ in range(2))
    api.delete(f"/automations/{deleted['automation_id']}").raise_for_status()

    view = api.get(f"{api.url}/activity").text

    assert f'href="/runs/{kept["id"]}/activity"' in view
    assert f'href="/runs/{deleted["id"]}/' not in view
    assert "(run deleted)" in view
