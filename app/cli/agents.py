"""`dawnrun agents` and `dawnrun agents install`, which need no running server."""

from dataclasses import asdict
from typing import Annotated

import typer

from app.cli.terminal import AsJson, answer, remark, table
from app.system.settings import load_settings

commands = typer.Typer()


@commands.callback(invoke_without_command=True)
def list_agents(context: typer.Context, as_json: AsJson = False) -> None:
    """List this machine's agents, or install one."""
    from app.agents import catalog

    if context.invoked_subcommand is None:
        agents = catalog.list_agents(load_settings())
        rows = [(agent.id, agent.next_step or agent.warning or "Found") for agent in agents]
        answer(list(map(asdict, agents)), table(rows), as_json=as_json)


@commands.command()
def install(
    name: Annotated[str, typer.Argument(help="copilot, claude, codex, gemini or opencode.")],
    as_json: AsJson = False,
) -> None:
    """Install an agent's tested version into the data folder, with npm."""
    from app.agents import catalog

    message = catalog.install_agent(name, load_settings(), progress=remark)
    answer({"id": name, "message": message}, message, as_json=as_json)
