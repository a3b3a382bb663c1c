"""Dawnrun's own agent, which takes its settings from the environment."""

import sys
from pathlib import Path

from app.agents.acp.profile import Account, Profile, Setup
from app.agents.builtin.config import KEY_VARIABLES, provider_of
from app.agents.launch import Launch
from app.core.runs.statuses import Reason, RunFailed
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


def _prepare_account(account: Account) -> None:
    variables = account.variables
    if url := variables.get("DAWNRUN_MODEL_URL"):
        variables["DAWNRUN_MODEL_URL"] = account.relay(url, variables, names="DAWNRUN_MODEL_KEY")
    elif provider := provider_of(variables["DAWNRUN_MODEL"]):
        variables.setdefault("DAWNRUN_MODEL_KEY", account.take(KEY_VARIABLES[provider]) or "")
        url = account.users_variables.get(f"{provider.upper()}_BASE_URL") or PROVIDER_URLS[provider]
        variables["DAWNRUN_PROVIDER_URL"] = account.relay(url, variables, names="DAWNRUN_MODEL_KEY")
    else:
        account.take("DAWNRUN_MODEL_KEY")


def builtin_profile(settings: Settings) -> Profile:
    def set_up(launch: Launch, folder: Path) -> Setup:
        if not (model := launch.model or settings.model):
            raise RunFailed(Reason.AGENT_UNAVAILABLE, f"The built-in agent has no model. {CHOOSE_A_MODEL}")
        # The saved key is for the saved model's provider, and an automation may name another's model.
        is_its_key = settings.model_url or provider_of(settings.model or model) == provider_of(model)
        environment = {
            "DAWNRUN_MODEL": model,
            "DAWNRUN_MODEL_URL": settings.model_url,
            "DAWNRUN_MODEL_KEY": is_its_key and settings.model_key and settings.model_key.get_secret_value(),
            "DAWNRUN_AGENT_STATE": str(launch.state),
            "DAWNRUN_WORKSPACE_INSTRUCTIONS": "1" if launch.workspace_instructions else "0",
        }
        return Setup(
            environment={name: value for name, value in environment.items() if isinstance(value, str)},
            model=model,
        )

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
