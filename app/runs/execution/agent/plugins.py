"""Hands a run the skills and MCP servers of its automation's plugin copies."""

from dataclasses import replace
from pathlib import Path

from sqlmodel import col, select

from app.core.mcp_servers import HttpServer, McpServer, Skill
from app.core.text.secrets import secret_values
from app.library.contributions import contributions_of
from app.library.copies import unpack
from app.runs.execution import authorize
from app.runs.execution.live import LiveTurn
from app.runs.execution.sandboxing import plugin_data
from app.runs.execution.working_directory import WorkingDirectory
from app.store.tables import PluginCopy

PROBE_SECONDS = 20.0


def load_for_run(
    turn: LiveTurn, directory: WorkingDirectory
) -> tuple[tuple[McpServer, ...], tuple[Skill, ...]]:
    servers: dict[str, McpServer] = {}
    skills: list[Skill] = []
    for copy in _copies(turn):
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


def _copies(turn: LiveTurn) -> list[PluginCopy]:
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
