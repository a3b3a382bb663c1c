import json

import pytest
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart

from app.agents.builtin.context_window import ContextWindow
from app.core.runs.statuses import RunFailed
from tests.support.model.steps import Call, Fail, Say
from tests.support.watcher import Watcher

LLAMA_CPP = Fail(
    400,
    "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
    "exceed_context_size_error",
)
OPENAI = Fail(400, "Your input is too long.", "context_length_exceeded")


def conversation_of(*result_lengths, arguments="{}"):
    messages = [ModelRequest([UserPromptPart("The task")])]
    for number, length in enumerate(result_lengths):
        messages.append(ModelResponse([ToolCallPart("read_file", arguments, str(number))]))
        messages.append(ModelRequest([ToolReturnPart("read_file", "x" * length, str(number))]))
    return messages


def parts(messages, kind):
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def lengths(messages):
    return [len(result.content) for result in parts(messages, ToolReturnPart)]


@pytest.mark.parametrize("tokens", [None, 10_000])
def test_a_conversation_that_fits_is_sent_whole(tokens):
    window, history = ContextWindow(tokens), conversation_of(9_000, 9_000)

    assert not window.update(history)
    assert window.messages == history


def test_the_oldest_results_are_cut_first_and_the_history_stays_whole():
    window, history = ContextWindow(10_000), conversation_of(7_000, 7_000, 7_000, 7_000)

    assert window.update(history)

    assert [length == 7_000 for length in lengths(window.messages)] == [False, False, True, True]
    assert lengths(history) == [7_000] * 4


def test_old_steps_are_dropped_with_their_results_and_every_prompt_stays():
    window, history = ContextWindow(10_000), conversation_of(*[10] * 8, arguments="x" * 2_000) * 2

    assert window.update(history)

    calls, results = (parts(window.messages, kind) for kind in (ToolCallPart, ToolReturnPart))
    assert [each.tool_call_id for each in calls] == [each.tool_call_id for each in results] == list("1234567")
    assert len(parts(window.messages, UserPromptPart)) == 2
    assert window.has_dropped_steps


def test_one_huge_result_is_cut_without_dropping_the_steps_before_it():
    window = ContextWindow(5_000)

    window.update(conversation_of(100, 100, 30_000))

    *earlier, newest = lengths(window.messages)
    assert earlier == [100, 100]
    assert 7_000 < newest < 8_000


def test_the_servers_count_of_tokens_corrects_the_estimate():
    window, history = ContextWindow(10_000), conversation_of(5_000, 5_000)
    assert not window.update(history)

    window.note_input_tokens(9_000)

    assert window.update(history)


@pytest.mark.parametrize("refusal", [LLAMA_CPP, OPENAI])
def test_a_long_turn_finishes_on_a_server_with_a_small_context(converse, model, launch, refusal):
    for number in range(12):
        (launch.cwd / str(number)).write_text(f"line of file {number}\n" * 500)
    steps = iter([*(Call("read_file", {"path": str(number)}) for number in range(12)), Say("Read all.")])
    model.answer_always(lambda request: refusal if len(json.dumps(request)) > 30_000 else next(steps))

    with converse(watcher := Watcher()) as conversation:
        assert conversation.send("Read every file") == "Read all."

    sent = model.requests[-1]["messages"]
    assert (sent[1]["content"], sent[-1]["content"]) == ("Read every file", "line of file 11\n" * 500)
    assert len(model.requests) == 13 + 1
    assert "outgrew the model's context" in watcher.text("notice")


def test_a_prompt_that_can_never_fit_fails_with_the_fix(converse, model):
    model.answer_always(LLAMA_CPP)

    with converse(Watcher()) as conversation, pytest.raises(RunFailed, match=r"8192 tokens.*larger context"):
        conversation.send("Go")

    assert len(model.requests) == 1


def test_a_long_prompt_leaves_the_rest_of_the_room_to_the_newest_result():
    window = ContextWindow(10_000)

    window.update([ModelRequest([UserPromptPart("x" * 18_000)]), *conversation_of(30_000)])

    assert 3_000 < lengths(window.messages)[0] < 6_000
