"""The agents that this machine has, and the runner for each."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Timer

from app.agents.acp.profile import Profile
from app.agents.acp.runner import AcpRunner
from app.agents.profiles.builtin import builtin_profile, model_to_correct
from app.agents.profiles.claude import CLAUDE
from app.agents.profiles.codex import CODEX
from app.agents.profiles.copilot import COPILOT
from app.agents.profiles.gemini import GEMINI
from app.agents.profiles.opencode import OPENCODE
from app.agents.programs import ProgramMissing, resolve_command
from app.agents.runner import Choices, Launch, PassiveSupervisor, Runner
from app.agents.script import ScriptRunner
from app.core.runs.statuses import Reason, RunFailed
from app.system.settings import Settings

CHOICES_SECONDS = 30
KNOWN_PROFILES = {
    "copilot": COPILOT,
    "claude": CLAUDE,
    "codex": CODEX,
    "gemini": GEMINI,
    "opencode": OPENCODE,
}


@dataclass(frozen=True)
class AgentInfo:
    id: str
    name: str
    # Whether it is signed in shows only once it starts.
    ready: bool
    next_step: str | None = None
    asks: bool = True
    needs_workspace: bool = False
    reports_cost: bool = False
    # What the switches for a workspace's instructions and hooks cannot do for this agent.
    customization_note: str | None = None


SCRIPT = AgentInfo("script", "Script", ready=True, asks=False)


def list_agents(settings: Settings) -> list[AgentInfo]:
    """List every agent and whether it is installed, without starting any."""
    builtin, *others = (_describe(*each, settings) for each in _profiles(settings).items())
    return [builtin, SCRIPT, *others]


def runner_for(agent_id: str, settings: Settings) -> Runner:
    if agent_id == SCRIPT.id:
        return ScriptRunner()
    if (profile := _profiles(settings).get(agent_id)) is None:
        fix = f"Choose another, or add [agents.{agent_id}] to config.toml."
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"There is no agent called {agent_id!r}. {fix}")
    if next_step := _missing_requirement(profile):
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"{profile.name} is not ready. {next_step}")
    return AcpRunner(profile.for_program(replace(profile, command=resolve_command(profile.command))))


def resume_command(agent_id: str, settings: Settings, session_id: str) -> list[str] | None:
    """Returns the command that continues a conversation in the agent's own terminal, if it has one."""
    profile = KNOWN_PROFILES.get(agent_id)
    # The agent chose the id, and it must not pass for an option.
    if profile is None or not re.fullmatch(r"\w[\w-]*", session_id):
        return None
    program, *arguments = profile.resume_command
    configured = _profiles(settings)[agent_id].command[0]
    return [configured if Path(configured).name == program else program, *arguments, session_id]


def ask_choices(agent_id: str, settings: Settings, launch: Launch) -> Choices:
    """Open a session only to read its models, and those of its modes that suit the launch's level."""
    supervisor = PassiveSupervisor()
    limit = Timer(CHOICES_SECONDS, supervisor.halt.set)
    limit.start()
    try:
        with runner_for(agent_id, settings).open(replace(launch, mode=None), supervisor) as conversation:
            return conversation.choices
    finally:
        limit.cancel()


def _profiles(settings: Settings) -> dict[str, Profile]:
    profiles = {"builtin": builtin_profile(settings), **KNOWN_PROFILES}
    for agent_id, agent in settings.agents.items():
        if agent_id not in ("builtin", SCRIPT.id):
            # Under a known id it is another path to that agent, which must still be made to ask.
            profiles[agent_id] = replace(
                profiles.get(agent_id) or _conventional_profile(agent_id, agent.command[0]),
                command=tuple(agent.command),
                configured_variables=agent.variables,
                configured_hosts=agent.hosts,
            )
    return profiles


def _conventional_profile(agent_id: str, program: str) -> Profile:
    """Describes an agent of which Dawnrun knows only the protocol's conventions."""
    return Profile(
        name=agent_id,
        command=(program,),
        install=f"Install it, or correct `command` under [agents.{agent_id}] in config.toml.",
        sign_in=f"Run `{program}` in a terminal and sign in.",
        asking_modes=("default", "ask", "read-only", "plan"),
        requires_asking_mode=False,
        # An error with an HTTP status near its start, or the error body of a model's API.
        failure=r'(API )?Error: .{0,60}\b[45]\d\d\b|\{\s*("type":\s*"error",\s*)?"error":',
        customization_note="Dawnrun does not know this agent's settings, so neither switch has any effect.",
    )


def _describe(agent_id: str, profile: Profile, settings: Settings) -> AgentInfo:
    next_step = model_to_correct(settings) if agent_id == "builtin" else _missing_requirement(profile)
    return AgentInfo(
        agent_id,
        profile.name,
        ready=next_step is None,
        next_step=next_step,
        reports_cost=profile.cost is not None,
        customization_note=profile.customization_note,
    )


def _missing_requirement(profile: Profile) -> str | None:
    try:
        resolve_command(profile.command)
    except ProgramMissing as missing:
        if missing.name == "node":
            return f"{missing} Install Node.js 22 or later."
        needs_npm = "`npm " in profile.install and not shutil.which("node")
        first = " Install Node.js 22 or later first, since `node` is missing too." if needs_npm else ""
        return f"{missing}{first} {profile.install}"
    return None
