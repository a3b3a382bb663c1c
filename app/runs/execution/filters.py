"""Runs a git filter that has a key, such as git-crypt, on a run's behalf, so that the run has no key."""

import json
import os
import shlex
import socket
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from app.core.limits import KIB
from app.runs.execution.environment import set_git_config
from app.runs.execution.live import LiveTurn
from app.system.sandbox import hand_over
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.toolchains import inherited_environment, toolchain_paths
from app.workspaces.credentials import filter_commands, filter_keys
from app.workspaces.repository import Repository


def serve(turn: LiveTurn, repository: Repository) -> None:
    """Has the run's git hand each file of such a filter to Dawnrun, for the rest of the turn."""
    every = repository.with_submodules() if (repository.top / ".gitmodules").exists() else [repository]
    # By their paths from the top.
    keyed = {each.top.relative_to(repository.top): each for each in every if filter_keys(each)}
    if not keyed or not (turn.definition.is_sandboxed or turn.definition.in_worktree):
        return
    turn.walls.sockets.append(
        address := turn.walls.gateway.answer(partial(_handle, turn, repository.top, keyed))
    )
    for setting in {name for each in keyed.values() for name in filter_commands(each)}:
        command = shlex.join([sys.executable, "-I", "-S", hand_over.__file__, str(address), setting])
        name = "-" if setting.endswith(".process") else "%f"
        set_git_config(turn.environment, setting, f"{command.replace('%', '%%')} {name}")


def _handle(turn: LiveTurn, checkout: Path, keyed: dict[Path, Repository], connection: socket.socket) -> None:
    connection.settimeout(5)
    request, descriptors, *_ = socket.recv_fds(connection, 16 * KIB, 3)
    with ExitStack() as afterwards:
        for each in descriptors:
            afterwards.callback(os.close, each)
        cwd, setting, name = map(str, json.loads(request))
        # Git runs a filter at the top of its repository, which may be a submodule.
        worktree = turn.ctx.folder.root / (turn.run.worktree or checkout)
        places = (Path(os.path.relpath(cwd, top)) for top in (worktree, checkout))
        repository = keyed.get(next((each for each in places if each in keyed), Path()))
        if not (repository and (command := filter_commands(repository).get(setting))):
            return
        argv = ["/bin/sh", "-c", command.replace("%f", '"$1"').replace("%%", "%"), "sh", name]
        if is_sandboxed := turn.definition.is_sandboxed:
            argv = _sandbox(turn, repository).wrap(argv, cwd=repository.top)
        stdin, stdout, stderr = descriptors
        environment = inherited_environment(sandboxed=is_sandboxed)
        process = turn.control.processes.spawn(
            argv, cwd=repository.top, env=environment, stdin=stdin, stdout=stdout, stderr=stderr
        )
    exit_code = process.wait()
    turn.control.processes.end(process)
    connection.sendall(b"%d" % exit_code)


def _sandbox(turn: LiveTurn, repository: Repository) -> Sandbox:
    """Returns one that reads only the user's checkout, where the filter's key and scripts are."""
    (home := turn.walls.gateway.folder / "filters").mkdir(exist_ok=True)
    return Sandbox(
        home=home,
        home_seen_at=home,
        gateway=turn.walls.gateway,
        read_only=(repository.top, repository.common_dir),
        hidden=(turn.ctx.folder.root,),
        shown=tuple(toolchain_paths(os.environ)),
    )
