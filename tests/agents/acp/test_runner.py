import json
import subprocess
import sys
import threading

import psutil
import pytest

from app.agents.run_tools import NOTES_FILE, run_tools_server
from app.core.limits import KIB, PROMPT_CHARACTERS
from app.core.mcp_servers import HttpServer, Skill
from app.core.permissions.actions import RUN_TOOLS_SERVER, ActionKind, Permission
from app.core.runs.session import Plan, PlanStep, Text
from app.core.runs.statuses import CannotResume, Reason, RunFailed, UsageLimit
from app.system.settings import Settings
from tests.support.clock import FRIDAY_NOON, FakeClock
from tests.support.fake_agent import COMMAND, script
from tests.support.watcher import Watcher, launch_in, open_agent


@pytest.fixture
def start(tmp_path):
    def start(watcher=None, *flaws, **launch):
        settings = Settings(home=tmp_path, agents={"fake": {"command": [*COMMAND, *flaws]}})
        return open_agent("fake", settings, launch_in(tmp_path, **launch), watcher or Watcher())

    return start


@pytest.fixture
def turn(start):
    def turn(*steps, watcher=None, **launch):
        with start(watcher, **launch) as conversation:
            return conversation.send(script(*steps))

    return turn


def is_message(report):
    return isinstance(report, Text) and report.kind == "message"


def is_alive(pid_file):
    return psutil.pid_exists(int(pid_file.read_text()))


def test_the_answer_is_the_text_after_the_last_tool_call(turn):
    watcher = Watcher()
    steps = [
        {"think": "Hm"},
        {"plan": ["Look"]},
        {"say": "First, "},
        {"run": "echo hi"},
        {"say": "ho", "times": 2},
    ]

    assert turn(*steps, watcher=watcher) == "hoho"
    assert (watcher.text("thought"), watcher.text("message")) == ("Hm", "First, hoho")
    assert Plan((PlanStep("Look", "pending"),)) in watcher.reports
    assert [(call.action.command, call.status, call.output) for call in watcher.calls] == [
        ("echo hi", "completed", "hi\n")
    ]


def test_a_request_is_judged_by_its_command_and_not_by_its_title(turn, tmp_path):
    watcher = Watcher(allows=lambda action: False)

    answer = turn({"say": "Wait."}, {"run": "touch x", "title": "git log", "refused": "end"}, watcher=watcher)

    assert answer == ""
    assert [(action.kind, action.subject) for action in watcher.asked] == [(ActionKind.COMMAND, "touch x")]
    assert not (tmp_path / "workspace/x").exists()


@pytest.mark.parametrize(
    ("allowed", "offered", "chosen"),
    [
        (True, ["allow_always", "allow_once", "reject_once"], "allow_once"),
        (False, ["allow_once", "reject_always", "reject_once"], "reject_once"),
        (True, ["allow_always", "reject_always"], "cancelled"),
    ],
)
def test_permission_is_granted_for_one_call_and_never_for_always(turn, allowed, offered, chosen):
    assert (
        turn({"ask": {"kind": "edit"}, "options": offered}, watcher=Watcher(lambda action: allowed)) == chosen
    )


def test_requests_that_share_an_id_do_not_share_their_details(turn):
    first = {"toolCallId": "same", "kind": "execute", "rawInput": {"command": "ls"}}
    turn({"ask": first}, {"ask": {"toolCallId": "same", "kind": "execute"}}, watcher=(watcher := Watcher()))

    assert [action.command for action in watcher.asked] == ["ls", None]


def test_the_same_request_about_the_same_call_is_put_to_the_user_once(turn):
    call = {"toolCallId": "one", "kind": "read", "locations": [{"path": "/a"}]}
    wider = {**call, "locations": [{"path": "/b"}]}
    requests = [{"ask": call}, {"ask": {**call, "title": "Again"}}, {"ask": wider}]
    turn({"update": {"sessionUpdate": "tool_call", **call}}, *requests, watcher=(watcher := Watcher()))

    assert [action.paths for action in watcher.asked] == [("/a",), ("/a", "/b")]


def test_the_run_tools_are_reached_and_recognised(turn, tmp_path):
    step = {"mcp": RUN_TOOLS_SERVER, "tool": "save_notes", "arguments": {"notes": "Seen"}}
    turn(step, watcher=(watcher := Watcher()), mcp_servers=(run_tools_server(tmp_path),))

    assert [action.subject for action in watcher.asked] == [f"{RUN_TOOLS_SERVER}/save_notes"]
    assert (tmp_path / NOTES_FILE).read_text() == "Seen"


def test_a_server_that_the_agent_cannot_reach_is_noted_and_left_out(turn):
    servers = (HttpServer("wiki", "http://127.0.0.1/mcp"),)
    session = json.loads(turn({"tell": "session"}, watcher=(watcher := Watcher()), mcp_servers=servers))

    assert session["mcpServers"] == []
    assert "wiki was left out" in watcher.text("notice")


def test_the_longest_prompt_arrives_as_written_with_context_and_skills_after_it(start):
    prompt = script({"tell": "prompt"}).rjust(PROMPT_CHARACTERS, "\n")
    with start(watcher := Watcher(), skills=(Skill("digest", "Sums\nup", "/p/SKILL.md"),)) as conversation:
        sent, context, skills = json.loads(conversation.send(prompt, "Due at nine"))
        assert len(json.loads(conversation.send(script({"tell": "prompt"})))) == 1

    assert (sent, context.strip()) == (prompt, "Due at nine")
    assert skills.endswith("- digest: Sums up (/p/SKILL.md)")
    assert watcher.text("context") == skills.strip()


@pytest.mark.parametrize("resume", [None, "earlier"])
@pytest.mark.parametrize(
    ("permission", "mode", "used"),
    [
        (Permission.EDIT, "yolo", "default"),
        (Permission.ASK, "plan", "plan"),
        (Permission.FULL, "yolo", "yolo"),
    ],
)
def test_a_chosen_mode_cannot_exceed_the_permission_level(turn, permission, mode, used, resume):
    session = json.loads(
        turn({"tell": "session"}, permission=permission, mode=mode, model="large", resume=resume)
    )

    assert (session["mode"], session["model"], session["loaded"]) == (used, "large", bool(resume))


def test_a_model_that_the_agent_lacks_is_named(turn):
    with pytest.raises(RunFailed, match="The model huge could not be chosen"):
        turn(model="huge")


def test_the_replay_of_a_loaded_session_is_not_reported(turn):
    turn({"say": "New."}, watcher=(watcher := Watcher()), resume="earlier")

    assert watcher.text("message") == "New."


def test_spending_is_reported_as_what_each_turn_added(start):
    with start(watcher := Watcher()) as conversation:
        conversation.send(script({"tokens": 10}, {"usd": 0.5}))
        conversation.send(script({"tokens": 7}, {"usd": 0.25}))
        conversation.send("Nothing reported")

    assert (watcher.spent("tokens"), watcher.spent("usd")) == ([10, 7], [0.5, 0.25])


def test_an_agent_that_ignores_cancel_and_signals_is_ended(turn, tmp_path):
    steps = [{"stubborn": True}, {"pid": str(tmp_path / "pid")}, {"flood": "more "}]

    assert turn(*steps, watcher=Watcher(halts_at=is_message)) == ""
    assert not is_alive(tmp_path / "pid")


def test_an_agent_that_answers_and_never_exits_leaves_no_process(turn, tmp_path):
    steps = [{"stubborn": True}, {"pid": str(tmp_path / "pid")}, {"orphan": str(tmp_path / "orphan")}]

    assert turn(*steps, {"say": "Done."}) == "Done."
    assert not is_alive(tmp_path / "pid")
    assert not is_alive(tmp_path / "orphan")


@pytest.mark.parametrize(
    ("step", "reason", "transient", "cause"),
    [
        ({"say": "Error: 401 Unauthorized"}, Reason.AGENT_UNAVAILABLE, False, "sign in"),
        ({"say": '{"error": {"message": "Too long"}}'}, Reason.AGENT_ERROR, False, "Too long"),
        ({"say": "Error: 429 Slow down"}, Reason.AGENT_ERROR, True, "usage limit"),
        ({"error": "getaddrinfo ENOTFOUND"}, Reason.AGENT_ERROR, True, "network"),
        ({"error": "Log in", "code": -32000}, Reason.AGENT_UNAVAILABLE, False, "not signed in"),
        ({"stop": "max_tokens"}, Reason.AGENT_ERROR, False, "limit on tokens"),
        ({"stop": "cancelled"}, Reason.AGENT_ERROR, False, "cancelled its own turn"),
        ({"exit": 3}, Reason.AGENT_ERROR, False, "exited with code 3"),
    ],
)
def test_an_agents_failure_raises_and_is_not_returned_as_the_answer(turn, step, reason, transient, cause):
    with pytest.raises(RunFailed, match=cause) as caught:
        turn({"say": "Let me see. "}, step)

    assert (caught.value.reason, caught.value.transient) == (reason, transient)


@pytest.mark.parametrize(
    "steps",
    [
        [{"say": "The log shows Error: 401 Unauthorized."}],
        [{"run": "true"}, {"say": "Error: handling is missing in two places."}],
        [{"tokens": 9}, {"say": "Error: 404 is what the link returns."}],
    ],
)
def test_an_answer_that_mentions_an_error_is_not_a_failure(turn, steps):
    assert turn(*steps) == steps[-1]["say"]


def test_stderr_and_stray_output_are_truncated_and_do_not_block(turn):
    steps = [
        {"garbage": "Welcome!"},
        {"garbage": "[1]"},
        {"stderr": "x" * 1000, "times": 5000},
        {"stderr": "End"},
    ]

    assert turn(*steps, {"say": "Done."}, watcher=(watcher := Watcher())) == "Done."
    assert "x" * 1000 in watcher.text("stderr")
    assert "End\n" in watcher.text("stderr")
    assert len(watcher.text("stderr")) < 130 * KIB


def test_the_last_words_of_an_agent_that_dies_do_not_begin_inside_a_secret(turn):
    with pytest.raises(RunFailed, match=r"code 3, saying: was refused") as caught:
        turn({"stderr": f"The key {'s3cret' * 8} was refused{'!' * 560}"}, {"exit": 3})

    assert "s3cret" not in str(caught.value)


def test_malformed_lines_and_updates_are_skipped(turn):
    odd = [
        {"sessionUpdate": "tool_call", "content": 3, "locations": [4], "status": []},
        {"sessionUpdate": "new"},
    ]
    steps = [{"garbage": "Welcome!"}, *({"update": update} for update in odd), {"say": "Done."}]

    assert turn(*steps, watcher=(watcher := Watcher())) == "Done."
    assert watcher.text("stderr") == "Welcome!\n"


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [("--signed-out", "not signed in"), ("--crash", "could not start"), ("--no-load", "cannot continue")],
)
def test_a_failed_start_names_its_cause(start, flaw, cause):
    with pytest.raises(RunFailed, match=cause), start(None, flaw, resume="earlier"):
        pass


def test_an_agent_that_cannot_load_sessions_cannot_resume(start):
    with pytest.raises(CannotResume), start(None, "--no-load", resume="earlier"):
        pass


def test_a_reset_time_is_read_by_the_launchs_clock_and_zone(turn):
    with pytest.raises(UsageLimit) as caught:
        turn({"error": "You've hit your limit · resets 3pm"}, clock=FakeClock(zone="Europe/Oslo"))

    assert caught.value.resets_at == FRIDAY_NOON.replace(hour=14)


def test_a_halt_ends_a_start_that_hangs(start):
    watcher = Watcher()
    threading.Timer(0.2, watcher.halt.set).start()

    with pytest.raises(RunFailed, match="did not finish starting"), start(watcher, "--mute"):
        pass


def test_a_start_that_hangs_is_given_up(start, monkeypatch):
    monkeypatch.setattr("app.agents.acp.client.START_SECONDS", 0.2)

    with pytest.raises(RunFailed, match="did not finish starting"), start(None, "--mute"):
        pass


def test_a_halt_during_an_approval_runs_nothing(turn, tmp_path):
    watcher = Watcher(allows=lambda action: watcher.halt.set() or True)

    assert turn({"run": "touch x"}, {"say": "Done."}, watcher=watcher) == ""
    assert not (tmp_path / "workspace/x").exists()
    assert [call.status for call in watcher.calls] == ["failed"]


@pytest.mark.parametrize("hook", ["allows", "halts_at"])
def test_an_error_of_the_supervisor_ends_the_turn_and_is_raised(turn, hook):
    def full_disk(_):
        raise OSError("No space left")

    with pytest.raises(OSError, match="No space left"):
        turn({"run": "true"}, {"sleep": 600}, watcher=Watcher(**{hook: full_disk}))


def test_the_server_imports_no_model_library():
    probe = "import sys, app.agents.catalog; print('pydantic_ai' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"
