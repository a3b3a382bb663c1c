"""The model behind the built-in agent: reaching it, its price, and its failures in words."""

from typing import TYPE_CHECKING

from acp import RequestError
from pydantic_ai.exceptions import AgentRunError, ModelConnectionError, ModelHTTPError
from pydantic_ai.messages import ModelResponse

from app.agents.builtin.config import ModelChoice
from app.core.text import opening

if TYPE_CHECKING:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    ProviderModel = AnthropicModel | OpenAIChatModel | OpenAIResponsesModel

AUTHENTICATION_REQUIRED = -32000
INTERNAL_ERROR = -32603

_FIXES = {
    401: "Check the model's key in Settings.",
    403: "Check that the key in Settings may use this model.",
    404: "Check the model's name, and that the server's address ends in /v1.",
    429: "That is a rate limit or a usage limit. Try again later.",
}


def connect(choice: ModelChoice) -> "ProviderModel":
    """Each provider's library takes about a second to import, so only one is."""
    if choice.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
        from pydantic_ai.providers.anthropic import AnthropicProvider

        # Every step sends the whole conversation again.
        caching = AnthropicModelSettings(anthropic_cache=True)
        return AnthropicModel(choice.name, provider=AnthropicProvider(api_key=choice.key), settings=caching)

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=choice.url, api_key=choice.key or "none")
    return (OpenAIChatModel if choice.url else OpenAIResponsesModel)(choice.name, provider=provider)


def price(response: ModelResponse, choice: ModelChoice) -> float | None:
    # Another server may charge anything, or nothing, for a model of the same name.
    if choice.provider is None:
        return None
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None


def failure(error: AgentRunError, choice: ModelChoice) -> RequestError:
    if isinstance(error, ModelHTTPError):
        status = error.status_code
        fix = _FIXES.get(status, "Try again later." if status >= 500 else "Check the model in Settings.")
        message = f"The model {choice.name} answered with HTTP {status}: {_cause(error.body)}. {fix}"
        return RequestError(AUTHENTICATION_REQUIRED if status == 401 else INTERNAL_ERROR, message)
    if isinstance(error, ModelConnectionError):
        fix = "Check the network, the server's address in Settings, and that the server is running."
        return RequestError(INTERNAL_ERROR, f"Can't reach the model {choice.name}: {_cause(error)}. {fix}")
    fix = "Check the server's address in Settings, and that the model can call tools."
    return RequestError(
        INTERNAL_ERROR, f"The model {choice.name} gave no usable answer: {_cause(error)}. {fix}"
    )


def _cause(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return opening(str(body or "no cause given"), 500).rstrip(".")
