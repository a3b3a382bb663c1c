import json
from threading import Event

import pytest

from app.core.runs.statuses import RunFailed
from app.machine.agents import FILE_NAME, GREETING, check_model
from app.system.settings import Settings
from tests.support.model.server import ModelServer
from tests.support.model.steps import Call, Say
from tests.support.watcher import launch_in

READ = Call("read_file", {"path": FILE_NAME})


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def check(tmp_path, model, forked_builtin):
    settings = Settings(home=tmp_path, model="m1", model_url=f"{model.url}/v1")
    return lambda **options: check_model(settings, launch_in(tmp_path), **options)


def test_a_model_that_calls_a_tool_and_answers_passes(check, model):
    model.script(READ, lambda request: Say(request["messages"][-1]["content"]))

    assert check() == GREETING


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([Say("It says hello.")], "called no tool.*--jinja.*It says hello"),
        ([Call("read_file", {"file": 1}), Say("Sorry.")], "called a tool wrongly"),
        ([READ, Say("")], "no answer afterwards"),
    ],
)
def test_a_model_that_cannot_use_tools_fails_with_cause_and_fix(check, model, steps, cause):
    model.script(*steps)

    with pytest.raises(RunFailed, match=cause):
        check()


def test_the_model_may_read_only_the_tests_file(check, model, tmp_path):
    (tmp_path / "private").write_text("Not for the model.")
    model.script(
        Call("read_file", {"path": "../private"}), Call("run_command", {"command": "touch a"}), Say("No.")
    )

    check()

    assert "Not for the model." not in json.dumps(model.requests)
    assert not (tmp_path / "workspace/a").exists()


def test_a_model_that_hangs_fails_at_the_time_limit(check, model):
    released = Event()
    model.script(lambda request: released.wait(60) and Say("Too late."))

    with pytest.raises(RunFailed, match=r"no answer in 0\.5 seconds"):
        check(seconds=0.5)

    released.set()
