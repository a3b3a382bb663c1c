"""Streams that break off or carry an error, and usage after each step, in each provider's dialect."""

import json
from functools import partial

import pytest

from app.core.runs.session import Spend, ToolCall
from app.core.runs.statuses import Outage, RunFailed, UnpaidAccount, UsageLimit
from tests.support.model.steps import INPUT_TOKENS, OUTPUT_TOKENS, Call, CutOff, Fail, Say, event_stream
from tests.support.watcher import Watcher

LOOK = Call("list_files")
OVERLOADED = Fail(529, "Overloaded", "overloaded_error")


@pytest.fixture(params=["chat", "anthropic", "responses"])
def each_dialect(request, converse, model, launch):
    urls = {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
    name = {"anthropic": "claude-sonnet-4-5", "responses": "openai:gpt-4o"}.get(request.param)
    settings = name and {"model": name, "model_url": None}
    return partial(converse, settings=settings, environment=launch.environment | urls)


def chat_stream(text, finish_reason, *closing):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
    return event_stream(json.dumps({"id": "r", "created": 1, "model": "m1", "choices": [choice]}), *closing)


def test_a_cut_off_stream_fails_and_its_call_is_not_made(each_dialect, model):
    with each_dialect(watcher := Watcher()) as conversation:
        for step in (Say("I found three problems. The first is"), LOOK):
            model.script(CutOff(step))
            with pytest.raises(Outage, match="cut off"):
                conversation.send("Go")

    assert watcher.asked == []


def test_after_a_tool_call_a_broken_stream_is_retried_and_its_text_is_no_part_of_the_answer(
    each_dialect, model
):
    model.script(LOOK, CutOff(Say("Half of")), LOOK, CutOff(Say("Half of"), OVERLOADED), Say("Whole."))

    with each_dialect(watcher := Watcher()) as conversation:
        assert conversation.send("Go") == "Whole."

    assert watcher.text("notice").count("Trying again") == 2
    assert "Half of" not in json.dumps(model.requests)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (Fail(503, "Busy"), Outage),
        (Fail(500, "Worker died", "a_type_of_its_own"), Outage),
        (Fail(429, "Slow down"), UsageLimit),
        (Fail(429, "No credit", "insufficient_quota"), UnpaidAccount),
        (Fail(400, "Bad request"), RunFailed),
    ],
)
def test_an_error_inside_a_stream_fails_like_one_before_it(converse, model, error, expected):
    model.script(error, CutOff(Say("Half of"), error))

    with converse(Watcher()) as conversation:
        for _ in range(2):
            with pytest.raises(RunFailed, match=error.message) as failed:
                conversation.send("Go")
            assert type(failed.value) is expected


def test_a_finish_reason_or_a_closing_done_is_enough_unless_the_reason_is_an_error(converse, model):
    model.script(
        chat_stream("One.", "stop"),
        chat_stream("Two.", None, "[DONE]"),
        chat_stream("Thr", "error", "[DONE]"),
    )

    with converse(Watcher()) as conversation:
        assert [conversation.send("Go"), conversation.send("Go")] == ["One.", "Two."]
        with pytest.raises(Outage, match="cut off"):
            conversation.send("Go")


@pytest.mark.parametrize(
    ("error", "attempts"),
    [(Fail(503, "No", retry_after=0), 4), (Fail(429, "No", retry_after=3600), 1), (Fail(400, "No"), 1)],
)
def test_only_an_error_that_may_soon_pass_is_retried_and_only_three_times(converse, model, error, attempts):
    model.script(LOOK)
    model.answer_always(error)

    with converse(Watcher()) as conversation, pytest.raises(RunFailed, match=f"HTTP {error.status}"):
        conversation.send("Go")

    assert len(model.requests) == 1 + attempts


def test_usage_is_reported_before_each_call_so_that_a_halt_prevents_the_next_step(
    each_dialect, model, launch
):
    def is_over_budget(report):
        return isinstance(report, ToolCall) and sum(watcher.spent("tokens")) >= 150

    model.script(*(Call("write_file", {"path": name, "content": ""}) for name in "abc"))

    with each_dialect(watcher := Watcher(halts_at=is_over_budget)) as conversation:
        assert conversation.send("Go") == ""

    spent = [report.tokens for report in watcher.reports if isinstance(report, Spend)]
    assert spent == 2 * [INPUT_TOKENS + OUTPUT_TOKENS]
    assert (len(model.requests), [file.name for file in launch.cwd.iterdir()]) == (2, ["a"])


def test_a_halt_at_an_invalid_call_prevents_the_next_step(converse, model):
    model.answer_always(Call("fly"))

    with converse(Watcher(halts_at=lambda report: isinstance(report, ToolCall))) as conversation:
        assert conversation.send("Go") == ""

    assert len(model.requests) == 1


def test_a_model_or_server_without_tool_calling_fails_with_the_fix(converse, model):
    with converse(Watcher()) as conversation:
        for step in (
            Fail(500, "tools param requires --jinja flag"),
            Say('<tool_call>\n{"name": "list_files", "arguments": {}}\n</tool_call>'),
            Say('```json\n{"name": "list_files", "parameters": {}}\n```'),
        ):
            model.script(step)
            with pytest.raises(RunFailed, match="supports tool calling") as failed:
                conversation.send("Go")
            assert not failed.value.transient

        model.script(Say(data := '{"name": "deploy", "parameters": {}}'))
        assert conversation.send("Go") == data
