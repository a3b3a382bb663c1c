"""Decides which of a model's errors are worth a retry, and words each as a cause for Dawnrun's runner."""

import re

from pydantic_ai import exceptions
from pydantic_ai.exceptions import AgentRunError, ModelAPIError, ModelConnectionError, ModelHTTPError

from app.agents.acp.failures import USE_A_TOOL_MODEL
from app.agents.builtin.config import ModelChoice
from app.agents.builtin.proxies import UnusableProxy
from app.core.text.formatting import shorten

# As Ollama, llama.cpp, vLLM and OpenRouter word it.
_NO_TOOLS = re.compile(r"does not support tools|requires --jinja|enable-auto-tool-choice|support tool use")
# For llama.cpp and LM Studio, whose wording the library does not know.
_TOO_LONG = re.compile(
    r"exceed\w*.{0,30}context|context (?:size|length|window).{0,30}(?:exceeded|of only)", re.I
)


class RequestError(Exception):
    """What a request of Dawnrun's is answered with if it fails."""

    def __init__(self, message: str, code: int = -32603, **data: object) -> None:
        self.reply = {"code": code, "message": message, "data": data}


class StreamCutOff(ModelAPIError):
    """The server closed a stream without saying that the response was whole."""


class TurnFailed(AgentRunError):
    """A failure that another try would not mend."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.fix = fix


def is_context_overflow(error: ModelAPIError) -> bool:
    return (
        isinstance(error, exceptions.ModelContextWindowExceededError)
        or (isinstance(error, ModelHTTPError) and error.status_code == 413)
        or bool(_TOO_LONG.search(_cause(error)))
    )


def is_transient(error: AgentRunError) -> bool:
    return _kind_of(error) in ("rate_limit", "server_error")


def as_request_error(error: AgentRunError, choice: ModelChoice) -> RequestError:
    """Converts a model's error for the runner, which adds the usual fix unless one is given here."""
    return RequestError(describe(error, choice), errorKind=_kind_of(error), dawnrunFix=_fix(error))


def _kind_of(error: AgentRunError) -> str | None:
    if not isinstance(error, ModelAPIError) or _fix(error):
        return None
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return "billing_error"
    if isinstance(error, ModelHTTPError):
        kinds = {401: "authentication_failed", 408: "server_error", 409: "server_error", 429: "rate_limit"}
        return kinds.get(error.status_code, "server_error" if error.status_code >= 500 else None)
    if isinstance(error, exceptions.ModelRequestRejectedError):
        return None
    broke_off = StreamCutOff | ModelConnectionError | exceptions.ModelEmptyResponseError
    # The server had accepted the request, so an error of no known kind inside the stream is its own.
    return "server_error" if error.in_stream or isinstance(error, broke_off) else None


def _fix(error: AgentRunError) -> str | None:
    if isinstance(error, TurnFailed):
        return error.fix
    if _unusable_proxy(error):
        return "Set HTTPS_PROXY or HTTP_PROXY to an http:// address, or add the host to NO_PROXY."
    return USE_A_TOOL_MODEL if _NO_TOOLS.search(_cause(error)) else None


def describe(error: AgentRunError, choice: ModelChoice) -> str:
    if isinstance(error, TurnFailed):
        return str(error)
    if isinstance(error, ModelHTTPError):
        message = f"{choice.name} answered with HTTP {error.status_code}: {_cause(error)}."
        is_usual = choice.provider or choice.url.rstrip("/").endswith("/v1")
        if error.status_code == 404 and not is_usual:
            message += " The address of a model server usually ends in /v1."
        return message
    if isinstance(error, StreamCutOff):
        return f"the answer from {choice.name} was cut off."
    if isinstance(error, ModelConnectionError):
        what = "lost the connection" if error.phase == "read" else "could not connect"
        return f"{what} to {choice.name}: {_unusable_proxy(error) or _cause(error)}."
    return f"{choice.name} gave no usable answer: {_cause(error)}."


def _unusable_proxy(error: BaseException | None) -> BaseException | None:
    while error is not None and not isinstance(error, UnusableProxy):
        error = error.__cause__
    return error


def _cause(error: AgentRunError) -> str:
    body = error.body if isinstance(error, ModelHTTPError) else error
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return shorten(str(body or "no cause given"), 500).rstrip(".")
