"""Gets the model's next response: fits the conversation to its context, and retries what may pass."""

import asyncio

from pydantic_ai import messages
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from app.agents.builtin.context_window import ContextWindow
from app.agents.builtin.model import Model
from app.agents.builtin.model_errors import TurnFailed, describe, is_context_overflow, is_transient
from app.agents.builtin.reporter import Reporter

RETRY_SECONDS = (1, 4, 16)
LONGEST_RETRY_SECONDS = 60

SHORTENED = "The conversation outgrew the model's context, so the model now sees less of its earlier work."
STEPS_DROPPED = (
    "Some of your earlier steps were removed from this conversation to make room. "
    "What they did still stands, so look before you do anything again."
)


class ModelRequester:
    def __init__(self, model: Model, instructions: str, reporter: Reporter) -> None:
        self._model = model
        self._instructions = instructions
        self._reporter = reporter
        self._window = ContextWindow(model.context_window)

    async def next_response(
        self, history: list[messages.ModelMessage], tools: list[ToolDefinition]
    ) -> messages.ModelResponse:
        if self._window.update(history):
            await self._reporter.notice(SHORTENED)
        # Dawnrun retries a run that has not acted yet. After that, only the agent can.
        has_acted = any(isinstance(each, messages.ModelResponse) and each.tool_calls for each in history)
        delays = list(RETRY_SECONDS) if has_acted else []
        while True:
            try:
                return await self._request(tools)
            except ModelAPIError as error:
                if is_context_overflow(error):
                    await self._make_room(error)
                elif delays and is_transient(error) and (error.retry_after or 0) <= LONGEST_RETRY_SECONDS:
                    await self._wait_to_retry(error, delays.pop(0))
                else:
                    raise

    async def _request(self, tools: list[ToolDefinition]) -> messages.ModelResponse:
        texts = [self._instructions, *([STEPS_DROPPED] if self._window.has_dropped_steps else [])]
        # One part, since many chat templates allow only one system message.
        instructions = messages.InstructionPart("\n\n".join(texts))
        parameters = ModelRequestParameters(function_tools=tools, instruction_parts=[instructions])
        response = await self._model.respond(self._window.messages, parameters)
        self._window.note_input_tokens(response.usage.input_tokens)
        return response

    async def _make_room(self, error: ModelAPIError) -> None:
        if not self._window.shrink_after_overflow():
            raise TurnFailed(
                f"the prompt does not fit the model's context. {describe(error, self._model.choice)}",
                "Shorten the prompt or the workspace's instructions, or give the model a larger context.",
            )
        await self._reporter.notice(SHORTENED)

    async def _wait_to_retry(self, error: ModelAPIError, usual_seconds: float) -> None:
        seconds = usual_seconds if error.retry_after is None else error.retry_after
        cause = describe(error, self._model.choice)
        await self._reporter.notice(f"A request failed: {cause} Trying again in {seconds:g} s.")
        await asyncio.sleep(seconds)
