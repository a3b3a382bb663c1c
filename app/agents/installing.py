"""Installs an agent's tested version into the data folder with npm, and recognises other versions."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from app.core.problems import NotFound, Unavailable
from app.core.text.formatting import counted
from app.system.data_folder import DataFolder
from app.system.folders import remove_folder
from app.system.settings import without_settings
from app.system.shell import in_shell, run_program

# Each agent's npm packages, at the versions that the tests run. The first is the one to install.
TESTED = {
    "copilot": {"@github/copilot": "1.0.102"},
    "claude": {"@agentclientprotocol/claude-agent-acp": "0.101.0"},
    "codex": {"@agentclientprotocol/codex-acp": "2.13.0"},
    "gemini": {"@google/gemini-cli": "0.72.0"},
    "opencode": {"opencode-ai": "1.19.5", "@opencode/cli": "2.2.5"},
}


def install(folder: DataFolder, agent_id: str, progress: Callable[[str], None]) -> None:
    """Installs it beside any earlier copy, which it replaces only once it is whole."""
    package, version = tested_package(agent_id)
    if not shutil.which("npm"):
        raise Unavailable("`npm` was not found. Install Node.js 22 or later, then try again.")
    fetched = 0

    def count_downloads(printed: str) -> None:
        nonlocal fetched
        if more := printed.count(".tgz"):
            fetched += more
            progress(f"Installing {package} {version}: {counted(fetched, 'package')} fetched.")

    # Only the agent's own script runs, which OpenCode needs to choose its program.
    command = (
        f"npm install --prefix . --ignore-scripts --no-audit --no-fund --loglevel http {package}@{version}"
        f" && npm run --prefix node_modules/{package} --if-present postinstall"
    )
    folder.create()
    folder.agents.mkdir(exist_ok=True)
    progress(f"Installing {package} {version}, which can take a few minutes.")
    with FileLock(folder.agents / f"{agent_id}.lock"):
        remove_folder(draft := folder.agents / f"{agent_id}.draft")
        draft.mkdir()
        try:
            environment = without_settings(os.environ)
            npm = run_program(
                in_shell(command), cwd=draft, environment=environment, on_output=count_downloads
            )
            if npm.exit_code:
                said = " ".join(line for line in npm.output.splitlines() if not line.startswith("npm http"))
                fix = "Check the network, npm's registry and the disk's room, then try again."
                raise Unavailable(f"npm could not install {package}. {fix} It said: {said[:400]}")
            remove_folder(folder.agents / agent_id)
            draft.rename(folder.agents / agent_id)
        finally:
            remove_folder(draft)


def tested_package(agent_id: str) -> tuple[str, str]:
    """Returns the name and the version of the package to install."""
    if agent_id not in TESTED:
        raise NotFound(f"Dawnrun cannot install {agent_id!r}. It can install {', '.join(TESTED)}.")
    return next(iter(TESTED[agent_id].items()))


def installed_version(agent_id: str, program: str) -> str | None:
    """Reads the version of the npm package that a program belongs to, without starting it."""
    for parent in Path(shutil.which(program) or "/").resolve().parents:
        with suppress(OSError, ValueError, KeyError, TypeError):
            package = json.loads((parent / "package.json").read_bytes())
            if package["name"] in TESTED[agent_id]:
                return str(package["version"])
    return None


def version_warning(agent_id: str, version: str | None) -> str | None:
    tested = TESTED.get(agent_id, {}).values()
    if not (tested and version) or version in tested:
        return None
    fix = f"`dawnrun agents install {agent_id}` installs {tested_package(agent_id)[1]}."
    return f"Dawnrun was not tested with version {version}, which may act without asking. {fix}"
