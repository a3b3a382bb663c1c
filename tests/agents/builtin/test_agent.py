import json
import socket
from threading import Event

import psutil
import pytest

from app.core.permissions.actions import ActionKind
from app.core.runs.statuses import Reason, RunFailed
from tests.support.model.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, Fail, Say
from tests.support.repositories import make_repository
from tests.support.watcher import Watcher


def run(command):
    return Call("run_command", {"command": command})


def told(request):
    return request["messages"][-1]["content"]


def test_it_reads_a_real_repository_and_streams_its_answer(converse, model, launch):
    make_repository(launch.cwd)
    (launch.cwd / "app.py").write_text("raise SystemExit(1)")
    model.script(run("git log --format=%s"), lambda request: Say(f"One commit: {told(request)}"))
    watcher = Watcher()

    with converse(watcher) as conversation:
        answer = conversation.send("Summarise", "Due at nine")

    assert answer == "One commit: Start the project"
    assert told(model.requests[0]) == "Summarise\n\nDue at nine"
    assert [(each.kind, each.command) for each in watcher.asked] == [
        (ActionKind.COMMAND, "git log --format=%s")
    ]
    assert [(call.status, call.output) for call in watcher.calls] == [("completed", "Start the project\n")]
    assert sum(getattr(report, "kind", None) == "message" for report in watcher.reports) > 1
    assert watcher.spent("tokens") == 2 * [INPUT_TOKENS + OUTPUT_TOKENS]
    assert watcher.spent("usd") == []
    assert watcher.text("stderr") == ""


def test_a_refused_call_does_nothing_and_the_turn_goes_on(converse, model, launch):
    (launch.cwd / "a.txt").write_text("old\n")
    write = Call("write_file", {"path": "a.txt", "content": "new\n"})
    model.script(write, run("touch b"), Call("read_file", {"path": "a.txt"}), Say("I could not."))
    watcher = Watcher(allows=lambda action: False)

    with converse(watcher) as conversation:
        assert conversation.send("Change it") == "I could not."

    assert [(file.name, file.read_text()) for file in launch.cwd.iterdir()] == [("a.txt", "old\n")]
    assert [action.kind for action in watcher.asked] == [ActionKind.EDIT, ActionKind.COMMAND, ActionKind.READ]
    assert str(launch.cwd / "a.txt") in watcher.asked[0].paths
    assert "-old\n+new" in watcher.asked[0].diff
    assert all("refused" in told(request) for request in model.requests[1:])


def test_invalid_and_failed_calls_are_explained_to_the_model(converse, model):
    mistakes = {
        "no tool named fly": Call("fly"),
        "content: Missing required": Call("write_file", {"path": "a"}),
        "cwd: Unexpected": Call("run_command", {"command": "ls", "cwd": "/"}),
        "There is no file at": Call("read_file", {"path": "missing"}),
        "NUL character": run("echo \0"),
        "oops\n\n[Exit code 3]": run("echo oops >&2; exit 3"),
    }
    model.script(*mistakes.values(), Say("Done."))

    with converse(watcher := Watcher()) as conversation:
        assert conversation.send("Go") == "Done."

    assert [call.status for call in watcher.calls] == ["failed"] * len(mistakes)
    for expected, request in zip(mistakes, model.requests[1:], strict=True):
        assert expected in told(request)


def test_only_the_model_is_given_the_key(converse, model, launch):
    model.script(run("env"), Say("Done."))
    environment = {**launch.environment, "OPENAI_API_KEY": "another-key", "DAWNRUN_DUE_AT": "nine"}

    with converse(Watcher(), environment=environment) as conversation:
        conversation.send("Go")

    assert model.headers[0]["authorization"] == "Bearer the-model-key"
    assert "DAWNRUN_DUE_AT=nine" in told(model.requests[1])
    assert "-key" not in told(model.requests[1])


def test_a_providers_key_is_not_sent_to_another_server(converse, model, launch):
    model.script(Say("Done."))
    environment = {**launch.environment, "OPENAI_API_KEY": "another-key"}

    with converse(Watcher(), {"model_key": None}, environment=environment) as conversation:
        assert conversation.send("Go") == "Done."

    assert "another-key" not in str(model.headers)


@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [("claude-sonnet-4-5", "ANTHROPIC_BASE_URL", ""), ("openai:gpt-4o", "OPENAI_BASE_URL", "/v1")],
)
def test_a_providers_own_model_uses_tools_and_has_a_price(converse, model, launch, name, variable, path):
    model.script(run("echo $((6 * 7))th"), Say("Done."))
    environment = {**launch.environment, variable: model.url + path}
    watcher = Watcher()

    with converse(watcher, {"model": name, "model_url": None}, environment=environment) as conversation:
        assert conversation.send("Go") == "Done."

    assert "42th" in json.dumps(model.requests[1])
    first, second = watcher.spent("usd")
    assert 0 < first == pytest.approx(second)


@pytest.mark.parametrize(("name", "effort"), [("gpt-5.2", "medium"), ("gpt-5", None), ("gpt-4o", None)])
def test_openai_stores_nothing_and_reasons_where_it_would_not(converse, model, launch, name, effort):
    model.script(Say("Done."))
    environment = {**launch.environment, "OPENAI_BASE_URL": f"{model.url}/v1"}

    with converse(Watcher(), {"model": name, "model_url": None}, environment=environment) as conversation:
        conversation.send("Go")

    (request,) = model.requests
    assert (request["store"], request.get("reasoning", {}).get("effort")) == (False, effort)


@pytest.mark.parametrize("wanted", [True, False])
def test_the_workspaces_instructions_follow_their_switch(converse, model, launch, tmp_path, wanted):
    (launch.cwd / "AGENTS.md").write_text("Speak Norwegian.")
    (tmp_path / "private").write_text("Not for the model.")
    (launch.cwd / "CLAUDE.md").symlink_to(tmp_path / "private")
    model.script(Say("Hei."))

    with converse(Watcher(), workspace_instructions=wanted) as conversation:
        conversation.send("Go")

    assert ("Speak Norwegian." in json.dumps(model.requests)) is wanted
    assert "Not for the model." not in json.dumps(model.requests)


def test_model_errors_name_their_status_and_cause(converse, model):
    with converse(Watcher()) as conversation:
        for status, reason, transient in [
            (400, Reason.AGENT_ERROR, False),
            (401, Reason.AGENT_UNAVAILABLE, False),
            (429, Reason.AGENT_ERROR, True),
            (503, Reason.AGENT_ERROR, True),
        ]:
            model.script(Fail(status, "Not today"))
            with pytest.raises(RunFailed, match=f"HTTP {status}: Not today") as failed:
                conversation.send("Go")
            assert (failed.value.reason, failed.value.transient) == (reason, transient)


def test_a_model_that_says_and_does_nothing_has_failed(converse, model):
    model.script(Say(""))

    with converse(Watcher()) as conversation, pytest.raises(RunFailed, match="no usable answer"):
        conversation.send("Go")


def test_a_transient_error_is_retried_once_the_agent_has_acted(converse, model):
    model.script(run("true"), Fail(503, "Busy"), Say("Done."))

    with converse(Watcher()) as conversation:
        assert conversation.send("Go") == "Done."


def test_an_unreachable_server_is_a_transient_failure(converse):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        settings = {"model_url": f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1"}
        with converse(Watcher(), settings) as conversation, pytest.raises(RunFailed) as failed:
            conversation.send("Go")

    assert "could not connect to m1" in str(failed.value)
    assert failed.value.transient


def test_a_model_that_never_stops_calling_tools_meets_the_limit_on_steps(converse, model):
    model.answer_always(lambda request: Call("fly", {"to": len(model.requests)}))

    with converse(Watcher()) as conversation, pytest.raises(RunFailed, match="limit on steps"):
        conversation.send("Go")

    assert len(model.requests) == 100


def test_a_turn_stopped_in_a_model_call_leaves_the_session_usable(converse, model):
    watcher, released = Watcher(), Event()

    def hang(request):
        watcher.halt.set()
        released.wait(60)
        return Say("Too late.")

    model.script(run("true"), hang, Say("Back."))
    with converse(watcher) as conversation:
        assert conversation.send("Go") == ""
        released.set()
        assert watcher.spent("tokens") == [INPUT_TOKENS + OUTPUT_TOKENS]
        watcher.halt.clear()
        assert conversation.send("Again") == "Back."


@pytest.mark.parametrize("forked_builtin", [None], ids=["unforked"])
def test_a_turn_stopped_in_a_command_ends_it_and_goes_on_in_a_new_process(converse, model, launch):
    class StopsOnceItRuns(Event):
        def is_set(self):
            return (launch.cwd / "pid").exists()

    watcher = Watcher()
    watcher.halt = StopsOnceItRuns()
    model.script(run("echo $$ > draft; mv draft pid; exec sleep 300"), Say("Back."))

    with converse(watcher) as first:
        assert first.send("Remember the heron") == ""
        assert not psutil.pid_exists(int((launch.cwd / "pid").read_text()))
    with converse(Watcher(), resume=first.session_id) as second:
        assert second.send("Go on") == "Back."

    _, prompt, _, answer, follow_up = model.requests[1]["messages"]
    assert (prompt["content"], follow_up["content"]) == ("Remember the heron", "Go on")
    assert "stopped" in answer["content"]


def test_a_conversation_that_is_gone_says_so(converse):
    with pytest.raises(RunFailed, match="no longer stored"), converse(Watcher(), resume="abc123"):
        pass
