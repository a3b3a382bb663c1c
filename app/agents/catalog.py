"""The agents that this machine has, and the profile of each."""

import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from app.agents.acp.profile import Profile
from app.agents.installing import TESTED, install, installed_version, tested_package, version_warning
from app.agents.profiles.builtin import builtin_profile, model_to_correct
from app.agents.profiles.claude import CLAUDE
from app.agents.profiles.codex import CODEX
from app.agents.profiles.copilot import COPILOT
from app.agents.profiles.gemini import GEMINI
from app.agents.profiles.opencode import OPENCODE
from app.agents.script import resolve_command
from app.core.definition import UPDATER_AGENT, WITHOUT_A_MODEL
from app.core.problems import Conflict
from app.core.runs.statuses import Reason, RunFailed
from app.system.settings import Settings

KNOWN_PROFILES = {profile.id: profile for profile in (COPILOT, CLAUDE, CODEX, GEMINI, OPENCODE)}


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
    # Set if its version was not tested.
    warning: str | None = None
    # The tested version, where installing that would make it ready or lift the warning.
    version_to_install: str | None = None
    # Then `next_step` says how far it is, and afterwards how to sign in or why it failed.
    installing: bool = False


SCRIPT = AgentInfo("script", "Script", ready=True, asks=False)
UPDATER = AgentInfo(UPDATER_AGENT, "Updater", ready=True, asks=False, needs_workspace=True)


def list_agents(settings: Settings) -> list[AgentInfo]:
    """Lists every agent and whether it is installed, without starting any."""
    builtin, *others = (_describe(profile, settings) for profile in _profiles(settings).values())
    return [builtin, SCRIPT, UPDATER, *others]


def profile_for(agent_id: str, settings: Settings) -> Profile:
    """Returns the agent's profile with its program found, or raises RunFailed with the step to take."""
    if (profile := _profiles(settings).get(agent_id)) is None:
        fix = f"Choose another, or add [agents.{agent_id}] to config.toml."
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"There is no agent called {agent_id!r}. {fix}")
    if next_step := _missing_requirement(profile, settings):
        raise RunFailed(Reason.AGENT_UNAVAILABLE, f"{profile.name} is not ready. {next_step}")
    return profile.for_program(replace(profile, command=resolve_command(profile.command)))


def resume_command(agent_id: str, settings: Settings, session_id: str) -> list[str] | None:
    """Returns the command that continues a conversation in the agent's own terminal, if it has one."""
    profile = _profiles(settings).get(agent_id)
    # The agent chose the id, and it must not pass for an option.
    if profile is None or not profile.resume_command or not re.fullmatch(r"\w[\w-]*", session_id):
        return None
    program, *arguments = profile.resume_command
    configured = profile.command[0]
    return [configured if Path(configured).name == program else program, *arguments, session_id]


def install_agent(agent_id: str, settings: Settings, *, progress: Callable[[str], None]) -> str:
    """Installs the agent's tested version, and returns what to tell the user."""
    if agent_id in TESTED and agent_id in settings.agents:
        raise Conflict(f"config.toml names another program. Remove [agents.{agent_id}] from it first.")
    install(settings.folder, agent_id, progress)
    profile = _profiles(settings)[agent_id]
    return f"{profile.name} is installed. {profile.sign_in} Skip that if you are signed in already."


def _profiles(settings: Settings) -> dict[str, Profile]:
    profiles = {"builtin": builtin_profile(settings)}
    for agent_id, profile in KNOWN_PROFILES.items():
        folder = settings.folder.agents / agent_id
        is_installed = folder.is_dir() and agent_id not in settings.agents
        profiles[agent_id] = _installed_in(folder.resolve(), profile) if is_installed else profile
    for agent_id, agent in settings.agents.items():
        if agent_id not in ("builtin", *WITHOUT_A_MODEL):
            # Under a known id it is another path to that agent, which must still be made to ask.
            profiles[agent_id] = replace(
                profiles.get(agent_id) or _conventional_profile(agent_id, agent.command[0]),
                command=tuple(agent.command),
                configured_variables=agent.variables,
                configured_hosts=agent.hosts,
            )
    return profiles


def _installed_in(folder: Path, profile: Profile) -> Profile:
    """Names the agent's programs by their full paths, since that folder is not on PATH."""
    programs = folder / "node_modules/.bin"
    return replace(
        profile,
        installation=folder,
        command=(str(programs / profile.command[0]), *profile.command[1:]),
        resume_command=(str(programs / profile.resume_command[0]), *profile.resume_command[1:]),
        sign_in=profile.sign_in.replace("`", f"`{shlex.quote(str(programs))}/", 1),
    )


def _conventional_profile(agent_id: str, program: str) -> Profile:
    """Describes an agent of which Dawnrun knows only the protocol's conventions."""
    return Profile(
        id=agent_id,
        name=agent_id,
        command=(program,),
        sign_in=f"Run `{program}` in a terminal and sign in.",
        asking_modes=("default", "ask", "read-only", "plan"),
        requires_asking_mode=False,
        # An error with an HTTP status near its start, or the error body of a model's API.
        failure=r'(API )?Error: .{0,60}\b[45]\d\d\b|\{\s*("type":\s*"error",\s*)?"error":',
        customization_note="Dawnrun does not know this agent's settings, so neither switch has any effect.",
    )


def _describe(profile: Profile, settings: Settings) -> AgentInfo:
    is_builtin = profile.id == "builtin"
    next_step = model_to_correct(settings) if is_builtin else _missing_requirement(profile, settings)
    warning = version_warning(profile.id, installed_version(profile.id, profile.command[0]))
    is_offered = (next_step or warning) and profile.id in TESTED and profile.id not in settings.agents
    return AgentInfo(
        profile.id,
        profile.name,
        ready=next_step is None,
        next_step=next_step,
        reports_cost=profile.cost is not None,
        customization_note=profile.customization_note,
        warning=warning,
        version_to_install=tested_package(profile.id)[1] if is_offered else None,
    )


def _missing_requirement(profile: Profile, settings: Settings) -> str | None:
    try:
        resolve_command(profile.command)
    except FileNotFoundError as error:
        missing = f"`{error.filename}` was not found."
        if error.filename == "node":
            return f"{missing} Install Node.js 22 or later."
        if profile.id in settings.agents or profile.id not in TESTED:
            return f"{missing} Install it, or correct `command` under [agents.{profile.id}] in config.toml."
        first = (
            "" if shutil.which("node") else " Install Node.js 22 or later first, since `node` is missing too."
        )
        package = "@".join(tested_package(profile.id))
        return f"{missing}{first} Run `dawnrun agents install {profile.id}`, or `npm install -g {package}`."
    return None
