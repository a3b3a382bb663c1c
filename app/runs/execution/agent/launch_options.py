"""What an agent is launched with: its settings, its plugins, and Dawnrun's own tools for the run."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlmodel import col, select

from app.agents.catalog import KNOWN_PROFILES
from app.agents.launch import Launch
from app.agents.run_tools import NOTES_FILE, run_tools_server
from app.core.definition import SCRIPT_AGENT
from app.core.mcp_servers import HttpServer, McpServer, Skill
from app.core.permissions.actions import Permission
from app.core.runs.statuses import TurnCause
from app.core.text.secrets import secret_values
from app.library.contributions import contributions_of
from app.library.copies import unpack
from app.runs.execution import authorize, network
from app.runs.execution.agent import assistant_tools, tool_files
from app.runs.execution.live import LiveTurn
from app.runs.execution.sandboxing import plugin_data
from app.runs.execution.working_directory import WorkingDirectory, hiding
from app.store.tables import PluginCopy
from app.system.data_folder import write_private
from app.system.sandbox.sandbox import Sandbox

PROBE_SECONDS = 20.0


@contextmanager
def launch_for(turn: LiveTurn, directory: WorkingDirectory) -> Iterator[Launch]:
    """Yields what the turn's agent is started with, and serves its tools during the block."""
    definition, folder = turn.definition, turn.folder
    folder.agent_state.mkdir(exist_ok=True)
    servers, skills = ((), ()) if definition.agent == SCRIPT_AGENT else _load_plugins(turn, directory)
    # Under `full` an agent would not ask, and the policy would never hear of its actions.
    must_ask = definition.permission is Permission.FULL and turn.walls.policy.restricts_actions
    with ExitStack() as afterwards:
        afterwards.enter_context(tool_files.provided(turn))
        sandbox, github = _without_hooks(turn, directory), None
        if sandbox and definition.permission is Permission.READ_ONLY and definition.agent != SCRIPT_AGENT:
            # It has nothing to install, and a registry would take whatever it had read.
            sandbox = replace(sandbox, network=network.rules_for(turn, with_registries=False))
        if definition.reads_github and definition.agent != SCRIPT_AGENT:
            # It loads GitHub's client, so only a run that has the tool imports it.
            from app.runs.execution.agent import github_tool

            github = afterwards.enter_context(github_tool.serving(turn))
            sandbox = sandbox and sandbox.also(writable=[github])
        own_tools = (
            afterwards.enter_context(assistant_tools.tools_for(turn))
            if turn.run.is_assistant
            else run_tools_server(folder.scratch, github=github, reviewing=turn.row.cause is TurnCause.REVIEW)
        )
        yield Launch(
            cwd=directory.cwd,
            scratch=folder.scratch,
            state=folder.agent_state,
            processes=turn.control.processes,
            environment=turn.environment | {"DAWNRUN_NOTES_FILE": str(folder.scratch / NOTES_FILE)},
            sandbox=sandbox,
            permission=Permission.EDIT if must_ask else definition.permission,
            needs_no_judging=_needs_no_judging(turn, has_mcp_servers=bool(servers)),
            model=definition.model,
            mode=None if must_ask else definition.mode,
            mcp_servers=(own_tools, *servers),
            skills=skills,
            workspace_instructions=definition.workspace_instructions,
            workspace_hooks=definition.loads_workspace_hooks,
            clock=turn.ctx.clock,
            mask=partial(_hide_tokens, turn, set()),
        )


def _without_hooks(turn: LiveTurn, directory: WorkingDirectory) -> Sandbox | None:
    """Returns the agent's sandbox, which hides the hooks that are off and that it has no switch for."""
    profile = KNOWN_PROFILES.get(turn.definition.agent or "")
    if turn.definition.loads_workspace_hooks or not (profile and directory.sandbox):
        return directory.sandbox
    if found := profile.hooks_in(directory.cwd):
        turn.transcript.notice(
            f"The workspace's hooks are off, so {profile.name} cannot see {profile.hooks_folder}."
        )
    return hiding(turn, directory, found)


def _hide_tokens(turn: LiveTurn, known: set[str], tokens: Iterable[str]) -> None:
    """Masks the agent's tokens in the record, and leaves them where the change's tracker looks."""
    known.update(tokens)
    if known:
        turn.transcript.also_mask(known)
        turn.folder.snapshots.mkdir(exist_ok=True)
        write_private(turn.folder.sign_in_tokens, json.dumps({"tokens": sorted(known)}))


def _needs_no_judging(turn: LiveTurn, *, has_mcp_servers: bool) -> bool:
    """Returns whether the sandbox alone holds the level. It cannot apply a policy, or limit MCP tools."""
    level = turn.definition.permission
    is_contained = level is Permission.AUTO or (level is Permission.READ_ONLY and not has_mcp_servers)
    return turn.definition.is_sandboxed and is_contained and not turn.walls.policy.restricts_actions


def _load_plugins(
    turn: LiveTurn, directory: WorkingDirectory
) -> tuple[tuple[McpServer, ...], tuple[Skill, ...]]:
    servers: dict[str, McpServer] = {}
    skills: list[Skill] = []
    for copy in _plugin_copies(turn):
        unpack(copy.archive, folder := turn.folder.plugins / copy.key)
        equipment = contributions_of(folder, data=plugin_data(turn) / copy.key, environment=turn.environment)
        for note in equipment.notes:
            turn.transcript.notice(f"{copy.name}: {note}")
        skills += equipment.skills
        for server in equipment.mcp_servers:
            turn.transcript.also_mask(
                secret_values(server.headers if isinstance(server, HttpServer) else server.env)
            )
            if why_not := _why_not(turn, server, directory, taken=server.name in servers):
                turn.transcript.notice(f"{copy.name}: the MCP server {server.name} is left out. {why_not}")
                turn.walls.missing_servers.append(server.name)
            else:
                servers[server.name] = server
                turn.transcript.activity("server", server.name, detail=f"From the plugin {copy.name}.")
    return tuple(servers.values()), tuple(skills)


def _plugin_copies(turn: LiveTurn) -> list[PluginCopy]:
    if not turn.definition.plugins:
        return []
    chosen = (
        PluginCopy.automation_id == turn.run.automation_id,
        col(PluginCopy.location).in_(turn.definition.plugins),
    )
    with turn.ctx.db.read() as tx:
        return list(tx.exec(select(PluginCopy).where(*chosen).order_by(PluginCopy.name)))


def _why_not(turn: LiveTurn, server: McpServer, directory: WorkingDirectory, *, taken: bool) -> str | None:
    from app.library.mcp_probe import probe

    if taken or server.name.startswith("dawnrun"):
        return "Another server has that name."
    decision = turn.walls.policy.judge_mcp_server(server.name)
    if not authorize.allows(turn, f"MCP server {server.name}", decision):
        return decision.why
    if isinstance(server, HttpServer):
        return probe(server, timeout=PROBE_SECONDS)
    # Trying it runs the plugin's code, so it gets the same sandbox as in the run.
    argv, cwd = [server.command, *server.args], Path(server.cwd or directory.cwd)
    command, *args = directory.sandbox.wrap(argv, cwd=cwd) if directory.sandbox else argv
    trial = replace(
        server, command=command, args=tuple(args), cwd=str(cwd), env={**turn.environment, **server.env}
    )
    return probe(trial, timeout=PROBE_SECONDS)
