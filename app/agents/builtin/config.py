"""Reads the built-in agent's configuration from the variables that its profile sets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
_BARE_NAMES = {"openai": r"gpt-|o\d", "anthropic": r"claude-"}


@dataclass(frozen=True)
class ModelChoice:
    name: str
    # None for an OpenAI-compatible server.
    provider: str | None
    url: str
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
    def read(cls, given: Mapping[str, str]) -> "Config":
        provider, key = given["DAWNRUN_PROVIDER"] or None, given["DAWNRUN_MODEL_KEY"] or None
        private = {"DAWNRUN_MODEL_KEY", "DAWNRUN_MODEL_URL", "ANTHROPIC_AUTH_TOKEN", *KEY_VARIABLES.values()}
        return cls(
            ModelChoice(given["DAWNRUN_MODEL"], provider, given["DAWNRUN_MODEL_URL"], key),
            Path(given["DAWNRUN_AGENT_STATE"]),
            given["DAWNRUN_WORKSPACE_INSTRUCTIONS"] == "1",
            {name: value for name, value in given.items() if name not in private and value != key},
        )


def provider_of(model: str) -> str | None:
    return next((each for each, bare in _BARE_NAMES.items() if re.match(f"{each}:|{bare}", model)), None)
