"""Any other agent, named in config.toml and understood by the protocol's conventions."""

from dataclasses import replace

from app.agents.acp.profile import Account, Profile
from app.agents.runner import Launch
from app.system.settings import ConfiguredAgent


def configured_profile(agent_id: str, agent: ConfiguredAgent) -> Profile:
    return Profile(
        name=agent_id,
        command=tuple(agent.command),
        install=f"Install it, or correct `command` under [agents.{agent_id}] in config.toml.",
        sign_in=f"Run `{agent.command[0]}` in a terminal and sign in.",
        asking_modes=("default", "ask", "read-only", "plan"),
        requires_asking_mode=False,
        # An error with an HTTP status near its start, or the error body of a model's API.
        failure=r'(API )?Error: .{0,60}\b[45]\d\d\b|\{\s*("type":\s*"error",\s*)?"error":',
        customization_note="Dawnrun does not know this agent's settings, so neither switch has any effect.",
    )


def with_configured_account(profile: Profile, agent: ConfiguredAgent) -> Profile:
    """Adds the variables and hosts that config.toml names for the strict sandbox."""

    def account(launch: Launch) -> Account:
        own = profile.account(launch)
        return replace(own, variables=(*own.variables, *agent.variables), hosts=(*own.hosts, *agent.hosts))

    return replace(profile, account=account)
