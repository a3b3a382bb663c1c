"""Reads the built-in agent's configuration from environment variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from app.core.problems import Invalid

KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_BARE_NAMES = {"openai": r"gpt-|o\d", "anthropic": r"claude-"}


@dataclass(frozen=True)
class ModelChoice:
    name: str
    # None for an OpenAI-compatible server at `url`.
    provider: str | None
    # For a provider, None unless it is reached through Dawnrun.
    url: str | None
    key: str | None = field(repr=False)


@dataclass(frozen=True)
class Config:
    model: ModelChoice
    # Where conversations are kept.
    state: Path
    workspace_instructions: bool
    # For commands and MCP servers.
    environment: Mapping[str, str]

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> "Config":
        model = model_in(environment)
        private = {"DAWNRUN_MODEL_KEY", "DAWNRUN_MODEL_URL", "ANTHROPIC_AUTH_TOKEN", *KEY_VARIABLES.values()}
        return cls(
            model,
            Path(environment["DAWNRUN_AGENT_STATE"]),
            environment.get("DAWNRUN_WORKSPACE_INSTRUCTIONS") != "0",
            {
                name: value
                for name, value in environment.items()
                if name not in private and value != model.key
            },
        )


def provider_of(model: str) -> str | None:
    return next((each for each, bare in _BARE_NAMES.items() if re.match(f"{each}:|{bare}", model)), None)


def model_in(environment: Mapping[str, str]) -> ModelChoice:
    name = environment.get("DAWNRUN_MODEL", "").strip()
    key = environment.get("DAWNRUN_MODEL_KEY") or None
    if not name:
        raise Invalid("The built-in agent has no model. Choose one in Settings, or set DAWNRUN_MODEL.")
    if url := environment.get("DAWNRUN_MODEL_URL"):
        # A provider's key is for that provider alone, so it is not looked up here.
        return ModelChoice(name, None, url, key)
    if provider := provider_of(name):
        if not (key := key or environment.get(variable := KEY_VARIABLES[provider])):
            raise Invalid(f"The model {name} needs an API key. Enter it in Settings, or set {variable}.")
        return ModelChoice(
            name.removeprefix(f"{provider}:"), provider, environment.get("DAWNRUN_PROVIDER_URL"), key
        )
    raise Invalid(
        f"The built-in agent can't tell who serves the model {name!r}. Write it as openai:NAME or "
        "anthropic:NAME, or give the address of its server in Settings."
    )
