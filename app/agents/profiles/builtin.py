"""Dawnrun's own agent, which takes its settings from the environment."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from app.agents.acp.profile import Account, Profile, Setup
from app.agents.builtin.config import KEY_VARIABLES, ModelChoice, provider_of
from app.agents.launch import Launch
from app.core.runs.statuses import Reason, RunFailed, SignedOut
from app.system.sandbox.toolchains import matching
from app.system.settings import Settings

CHOOSE_A_MODEL = "Set its model in Settings."
PROVIDER_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


def model_to_correct(settings: Settings) -> str | None:
    """Says what the model's settings lack. Whether its key works shows only once it is used."""
    if not settings.model:
        return CHOOSE_A_MODEL
    if settings.model_url or provider_of(settings.model):
        return None
    return "Its model has no provider. In Settings, write it as `openai:NAME`, or give its server."


def choose_model(settings: Settings, name: str | None, variables: Mapping[str, str]) -> ModelChoice:
    """Returns the automation's model, or else the saved one, with its address and its key."""
    if not (name := name or settings.model):
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"The built-in agent has no model. {CHOOSE_A_MODEL}")
    saved_key = settings.model_key.get_secret_value() if settings.model_key else None
    if settings.model_url:
        return ModelChoice(name, None, settings.model_url, saved_key)
    if not (provider := provider_of(name)):
        fix = "Write it as openai:NAME or anthropic:NAME, or give the address of its server in Settings."
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"The built-in agent can't tell who serves {name!r}. {fix}")
    # The saved key is for the saved model's provider, and an automation may name another's model.
    is_its_key, variable = provider_of(settings.model or name) == provider, KEY_VARIABLES[provider]
    if not (key := (is_its_key and saved_key) or variables.get(variable)):
        raise SignedOut(f"The model {name} needs an API key. Enter it in Settings, or set {variable}.")
    url = variables.get(f"{provider.upper()}_BASE_URL") or PROVIDER_URLS[provider]
    return ModelChoice(name.removeprefix(f"{provider}:"), provider, url, key)


def _prepare_account(account: Account) -> None:
    variables = account.variables
    if provider := variables["DAWNRUN_PROVIDER"]:
        account.take(KEY_VARIABLES[provider])
    variables["DAWNRUN_MODEL_URL"] = account.relay(
        variables["DAWNRUN_MODEL_URL"], variables, names="DAWNRUN_MODEL_KEY"
    )


def builtin_profile(settings: Settings) -> Profile:
    def set_up(launch: Launch, folder: Path) -> Setup:
        # In the sandbox an automation may bring a key, but no address for the user's.
        keys = matching(launch.environment, KEY_VARIABLES.values())
        model = choose_model(
            settings, launch.model, os.environ | keys if launch.sandbox else launch.environment
        )
        environment = {
            "DAWNRUN_MODEL": model.name,
            "DAWNRUN_PROVIDER": model.provider or "",
            "DAWNRUN_MODEL_URL": model.url,
            "DAWNRUN_MODEL_KEY": model.key or "",
            "DAWNRUN_AGENT_STATE": str(launch.state),
            "DAWNRUN_WORKSPACE_INSTRUCTIONS": "1" if launch.workspace_instructions else "0",
        }
        return Setup(environment=environment, model=launch.model or settings.model)

    return Profile(
        id="builtin",
        name="Built-in agent",
        # Without -P, a workspace's own `app` would be imported in place of ours.
        command=(sys.executable, "-P", "-m", "app.agents.builtin"),
        sign_in="Set the model's key in Settings.",
        set_up=set_up,
        prepare_account=_prepare_account,
        model_in_session=False,
        # Prices are known only for the providers' own servers.
        cost=None if settings.model_url else "process",
        customization_note="The built-in agent never runs a workspace's hooks or MCP servers.",
    )
