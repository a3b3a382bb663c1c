"""`dawnrun service`: running with no terminal open."""

import os
import sys
from typing import Annotated

import typer

from app.cli.terminal import DEFAULT_PORT, AsJson, Exit, answer, remark
from app.core.problems import Conflict
from app.system import service
from app.system.client import running_at
from app.system.process.tree import require_outside_a_run
from app.system.settings import PREFIX, load_settings
from app.workspaces.folders import MACOS_PRIVACY_ADVICE

commands = typer.Typer(help="Run Dawnrun at every login, with systemd or launchd.", no_args_is_help=True)


@commands.command()
def install(
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1.")] = DEFAULT_PORT, as_json: AsJson = False
) -> None:
    """Start Dawnrun now and at every login, with this terminal's PATH, keys and proxy."""
    require_outside_a_run()
    folder = (settings := load_settings()).folder
    if (address := running_at(folder)) and not service.status().running:
        raise Conflict(f"Dawnrun is already running at {address}. End it, and install the service then.")
    variables = [pattern for agent in settings.agents.values() for pattern in agent.variables]
    file = service.install(home=folder.root, port=port, variables=variables)
    answer({"file": str(file)}, f"Installed {file}. Run `dawnrun open` for the dashboard.", as_json=as_json)
    remark(
        f"This terminal's keys and its proxy, certificate and toolchain variables are kept in "
        f"{folder.root / service.VARIABLES_FILE}. Install again after changing one."
    )
    if sys.platform == "darwin":
        remark(MACOS_PRIVACY_ADVICE)
    if lost := sorted(name for name in os.environ if name.startswith(PREFIX) and name != f"{PREFIX}HOME"):
        remark(f"The service does not get {', '.join(lost)}. Put those settings in {folder.config}.")


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Say whether the service is running, and exit with 3 if it is not."""
    found = service.status()
    if found.running:
        words = f"The service is running ({found.file})."
    elif found.installed:
        words = f"The service is installed ({found.file}) but not running. Run `dawnrun doctor`."
    else:
        words = "The service is not installed. Run `dawnrun service install`."
    answer(vars(found) | {"file": str(found.file)}, words, as_json=as_json)
    raise typer.Exit(Exit.DONE if found.running else Exit.NO_SERVER)


@commands.command()
def uninstall(as_json: AsJson = False) -> None:
    """Stop and remove the service. Automations and their history stay."""
    require_outside_a_run()
    removed = service.uninstall()
    words = "Removed the service. Its data folder stays." if removed else "There was no service."
    answer({"removed": removed}, words, as_json=as_json)
