"""The model behind the built-in agent: reaching it, its price, and its failures in words."""

from typing import TYPE_CHECKING

from acp import RequestError
from pydantic_ai.exceptions import AgentRunError, ModelConnectionError, ModelHTTPError
from pydantic_ai.messages import ModelResponse

from app.agents.builtin.config import ModelChoice
from app.core.text import shorten

if TYPE_CHECKING:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    ProviderModel = AnthropicModel | OpenAIChatModel | OpenAIResponsesModel

AUTHENTICATION_REQUIRED = -32000
INTERNAL_ERROR = -32603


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
    """The cause alone. Dawnrun's runner adds the fix, as it does for every agent."""
    if isinstance(error, ModelHTTPError):
        code = AUTHENTICATION_REQUIRED if error.status_code == 401 else INTERNAL_ERROR
        message = f"{choice.name} answered with HTTP {error.status_code}: {_cause(error.body)}."
        if error.status_code == 404 and choice.url and not choice.url.rstrip("/").endswith("/v1"):
            message += " The address of a model server usually ends in /v1."
        return RequestError(code, message)
    if isinstance(error, ModelConnectionError):
        return RequestError(INTERNAL_ERROR, f"could not connect to {choice.name}: {_cause(error)}.")
    return RequestError(INTERNAL_ERROR, f"{choice.name} gave no usable answer: {_cause(error)}.")


def _cause(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return shorten(str(body or "no cause given"), 500).rstrip(".")
