from itertools import count, cycle, islice

import pytest
from pydantic_ai.messages import ToolCallPart

from app.agents.builtin.model_errors import TurnFailed
from app.agents.builtin.toolbox import RepetitionGuard
from app.core.runs.statuses import RunFailed
from tests.support.model.steps import Call
from tests.support.watcher import Watcher


def first_warning_and_stop(commands, results):
    guard, warned_at = RepetitionGuard(), None
    for number, (command, result) in enumerate(islice(zip(commands, results, strict=False), 100), 1):
        try:
            if guard.check(ToolCallPart("run_command", {"command": command}), str(result)):
                warned_at = warned_at or number
        except TurnFailed:
            return warned_at, number
    return warned_at, None


def test_the_same_call_with_the_same_result_is_warned_and_then_stopped():
    assert first_warning_and_stop(cycle("a"), cycle("x")) == (3, 5)


def test_a_cycle_of_calls_counts_as_repeating():
    assert first_warning_and_stop(cycle("abc"), cycle("x")) == (9, 15)


def test_a_call_whose_result_changes_may_repeat_for_longer():
    assert first_warning_and_stop(cycle("a"), count()) == (10, 12)


def test_running_the_tests_after_each_new_edit_is_not_repeating():
    commands = (command for number in count() for command in (f"edit {number}", "test"))

    assert first_warning_and_stop(commands, cycle("x")) == (None, None)


def test_a_model_that_ignores_the_warning_fails_the_turn(converse, model):
    model.answer_always(Call("list_files"))

    with converse(Watcher()) as conversation, pytest.raises(RunFailed, match="same list_files call 5 times"):
        conversation.send("Go")

    warned = ["You are repeating" in request["messages"][-1]["content"] for request in model.requests]
    assert warned == [False, False, False, True, True]
