"""The built-in agent's model: connects to it, streams one response, and prices it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import httpx2
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import ModelRequestParameters, create_async_httpx2_client

from app.agents.builtin.config import ModelChoice
from app.agents.builtin.model_errors import StreamCutOff
from app.agents.builtin.proxies import ProxyTransport

if TYPE_CHECKING:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel


class Model:
    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self._body: _WatchedBody | None = None
        http = create_async_httpx2_client(transport=ProxyTransport())
        http.event_hooks["response"].append(self._watch_body)
        self._model = _connect(choice, http)
        # The session retries, since the libraries cannot once a stream has begun.
        self._model.client.max_retries = 0
        self.context_window = self._model.context_window

    async def respond(
        self,
        messages: Sequence[ModelMessage],
        parameters: ModelRequestParameters,
        *,
        on_event: Callable[[ModelResponseStreamEvent], Awaitable[None]],
        on_end: Callable[[ModelResponse], Awaitable[None]],
    ) -> ModelResponse:
        """Makes one request. `on_end` also gets a response that broke off, as its tokens are paid for."""
        async with model_request_stream(self._model, messages, model_request_parameters=parameters) as stream:
            try:
                async for event in stream:
                    await on_event(event)
            finally:
                await on_end(response := stream.get())
        if not self._is_whole(response):
            raise StreamCutOff(self.choice.name, "the stream ended early")
        return response

    def price(self, response: ModelResponse) -> float | None:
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
