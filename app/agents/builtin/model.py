"""The built-in agent's model: fits the conversation to its context, streams a response, and retries."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TYPE_CHECKING

import httpx2
from pydantic_ai import messages
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import ModelRequestParameters, create_async_httpx2_client
from pydantic_ai.tools import ToolDefinition

from app.agents.builtin.config import ModelChoice
from app.agents.builtin.context_window import ContextWindow
from app.agents.builtin.model_errors import (
    StreamCutOff,
    TurnFailed,
    describe,
    is_context_overflow,
    is_transient,
)
from app.agents.builtin.proxies import ProxyTransport
from app.agents.builtin.reporter import Reporter

RETRY_SECONDS = (1, 4, 16)
LONGEST_RETRY_SECONDS = 60

SHORTENED = "The conversation outgrew the model's context, so the model now sees less of its earlier work."
STEPS_DROPPED = (
    "Some of your earlier steps were removed from this conversation to make room. "
    "What they did still stands, so look before you do anything again."
)
if TYPE_CHECKING:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel


class Model:
    def __init__(self, choice: ModelChoice, instructions: str, reporter: Reporter) -> None:
        self.choice, self._instructions, self._reporter = choice, instructions, reporter
        # Since this process started.
        self._usd = 0.0
        self._body: _WatchedBody | None = None
        http = create_async_httpx2_client(transport=ProxyTransport())
        http.event_hooks["response"].append(self._watch_body)
        self._model = _connect(choice, http)
        # The libraries cannot retry once a stream has begun.
        self._model.client.max_retries = 0
        self._window = ContextWindow(self._model.context_window)

    async def next_response(self, history: list[ModelMessage], tools: list[ToolDefinition]) -> ModelResponse:
        if self._window.update(history):
            self._reporter.notice(SHORTENED)
        # Dawnrun retries a run that has not acted yet. After that, only the agent can.
        has_acted = any(isinstance(each, ModelResponse) and each.tool_calls for each in history)
        delays = list(RETRY_SECONDS) if has_acted else []
        while True:
            try:
                return await self._request(tools)
            except ModelAPIError as error:
                cause = describe(error, self.choice)
                if is_context_overflow(error):
                    self._make_room(cause)
                elif delays and is_transient(error) and (error.retry_after or 0) <= LONGEST_RETRY_SECONDS:
                    usual = delays.pop(0)
                    seconds = usual if error.retry_after is None else error.retry_after
                    self._reporter.notice(f"A request failed: {cause} Trying again in {seconds:g} s.")
                    await asyncio.sleep(seconds)
                else:
                    raise

    def _make_room(self, cause: str) -> None:
        if not self._window.shrink_after_overflow():
            raise TurnFailed(
                f"the prompt does not fit the model's context. {cause}",
                "Shorten the prompt or the workspace's instructions, or give the model a larger context.",
            )
        self._reporter.notice(SHORTENED)

    async def _request(self, tools: list[ToolDefinition]) -> ModelResponse:
        """Makes one request, and reports the response as it comes."""
        window = self._window
        texts = [self._instructions, *([STEPS_DROPPED] if window.has_dropped_steps else [])]
        # One part, since many chat templates allow only one system message.
        instructions = messages.InstructionPart("\n\n".join(texts))
        given = ModelRequestParameters(function_tools=tools, instruction_parts=[instructions])
        async with model_request_stream(
            self._model, window.messages, model_request_parameters=given
        ) as stream:
            try:
                async for event in stream:
                    self._report_text(event)
            finally:
                # A response that broke off is paid for too.
                self._report_usage(response := stream.get())
        if not self._is_whole(response):
            raise StreamCutOff(self.choice.name, "the stream ended early")
        window.note_input_tokens(response.usage.input_tokens)
        return response

    def _report_text(self, event: ModelResponseStreamEvent) -> None:
        match getattr(event, "delta", None) or (isinstance(event, messages.PartStartEvent) and event.part):
            case messages.TextPart(content=text) | messages.TextPartDelta(content_delta=text) if text:
                self._reporter.say(text)
            case messages.ThinkingPart(content=idea) | messages.ThinkingPartDelta(content_delta=idea) if idea:
                self._reporter.think(idea)

    def _report_usage(self, response: ModelResponse) -> None:
        """Reports one step. The protocol's own count of tokens would come only at the turn's end."""
        # A server that counts no tokens leaves them unknown, which is not zero.
        if tokens := response.usage.total_tokens:
            usd = self._price(response)
            self._usd += usd or 0
            cost = None if usd is None else {"amount": self._usd, "currency": "USD"}
            self._reporter.update("usage_update", cost=cost, _meta={"dawnrunStep": {"totalTokens": tokens}})

    def _price(self, response: ModelResponse) -> float | None:
        # Another server may charge anything, or nothing, for a model of the same name.
        if self.choice.provider is None:
            return None
        try:
            return float(replace(response, pricing_provider=self.choice.provider).cost().total_price)
        except (LookupError, ValueError):
            return None

    def _is_whole(self, response: ModelResponse) -> bool:
        if response.finish_reason in ("error", "content_filter"):
            return response.finish_reason != "error"
        # The library makes up a finish reason where there is none, so only the server's own counts.
        reason = (response.provider_details or {}).get("finish_reason")
        if reason:
            return reason not in ("error", "abort")
        return self._body is not None and self._body.ends_with_done

    async def _watch_body(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = self._body = _WatchedBody(response.stream)


class _WatchedBody(httpx2.AsyncByteStream):
    """Notices the closing `[DONE]`, which is the only sign of a whole answer that some servers give."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body
        self._tail = b""

    @property
    def ends_with_done(self) -> bool:
        return self._tail.rstrip().endswith((b"\ndata: [DONE]", b"\ndata:[DONE]"))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._body:
            self._tail = (self._tail + chunk)[-64:]
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


def _connect(
    choice: ModelChoice, http: httpx2.AsyncClient
) -> "AnthropicModel | OpenAIChatModel | OpenAIResponsesModel":
    # Each provider's library takes about a second to import, so only one is.
    if choice.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.providers.anthropic import AnthropicProvider

        # Every step sends the whole conversation again.
        caching = AnthropicModelSettings(anthropic_cache=True)
        anthropic = AnthropicProvider(base_url=choice.url, api_key=choice.key, http_client=http)
        return AnthropicModel(choice.name, provider=anthropic, settings=caching)

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=choice.url, api_key=choice.key or "none", http_client=http)
    if not choice.provider:
        return OpenAIChatModel(choice.name, provider=provider)
    # Otherwise OpenAI keeps the conversation, and shows it in the organisation's logs.
    settings = OpenAIResponsesModelSettings(openai_store=False)
    profile = provider.model_profile(choice.name) or {}
    if profile.get("supports_thinking") and not profile.get("thinking_enabled_by_default"):
        settings["thinking"] = "medium"
    return OpenAIResponsesModel(choice.name, provider=provider, settings=settings)
