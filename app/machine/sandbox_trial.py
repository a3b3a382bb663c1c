"""Makes a sandbox that belongs to no run, and tries in it what ordinary projects need."""

import os
import shlex
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from app.core.permissions.actions import Decision, Verdict
from app.core.permissions.network import EVERY_LOCAL_PORT
from app.core.text.formatting import summary_line
from app.system.cancellation import set_after
from app.system.sandbox import private_home, toolchains
from app.system.sandbox.network.gateway import Gateway
from app.system.sandbox.network.rules import NetworkRules
from app.system.sandbox.sandbox import Sandbox
from app.system.shell import in_shell, run_program

SECONDS = 30
_SERVER = "from socket import *; own = create_server(('127.0.0.1', 0)); create_connection(own.getsockname())"
_TUNNEL = (
    "import http.client, os; proxy = http.client.HTTPConnection(os.environ['http_proxy'].split('//')[1]); "
    "proxy.set_tunnel(os.environ['LISTENER']); proxy.connect()"
)
_FIREWALL = "Let Dawnrun's Python accept connections on 127.0.0.1 in your firewall."
# What each tries, its command, and the fix if that fails.
TRIALS = {
    "temporary files": (
        'file=$(mktemp) && cat > "$file" <<END\ntext\nEND',
        "Check that /tmp has room, and that the first `mktemp` on PATH follows TMPDIR.",
    ),
    "a server on loopback": (shlex.join([sys.executable, "-c", _SERVER]), _FIREWALL),
    "git": (
        "git init -q && git -c user.name=Trial -c user.email=trial@localhost commit -q --allow-empty -m x",
        "Put a git first on PATH that needs no file in your home folder, such as the system's own.",
    ),
    "the proxy": (shlex.join([sys.executable, "-c", _TUNNEL]), _FIREWALL),
    "hiding a file": ("! grep -s . .env", "Reinstall or update the sandbox's program before any run."),
}


@contextmanager
def trial_sandbox(*, hidden: tuple[Path, ...] = ()) -> Iterator[tuple[Path, Sandbox]]:
    """Yields an empty folder, and a sandbox that can write it and has the user's toolchains."""
    with (
        TemporaryDirectory(prefix="dawnrun-trial-", ignore_cleanup_errors=True) as name,
        closing(Gateway()) as gateway,
    ):
        folder, home = Path(name, "work"), Path(name, "home")
        folder.mkdir()
        certificates = private_home.furnish(home, seen_at=home, workspace=folder, allowed=())
        shown = (*toolchains.toolchain_paths(os.environ), *certificates)
        sandbox = Sandbox(home=home, home_seen_at=home, gateway=gateway, hidden=hidden, shown=shown)
        yield folder, replace(sandbox, writable=(folder,))


def failed_trials() -> Iterator[str]:
    """Yields the cause and the fix of each trial that fails. None connects to a port that it did not open."""
    with trial_sandbox() as (folder, sandbox), socket.create_server(("127.0.0.1", 0)) as listener:
        (secret := folder / ".env").write_text("A hidden file could be read.\n")
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        named = (address, *([EVERY_LOCAL_PORT] if sys.platform == "darwin" else []))
        network = NetworkRules(judge=lambda _: Decision(Verdict.ALLOW, "level", "A trial."), named=named)
        sandbox = replace(sandbox, private=(secret,), network=network)
        environment = toolchains.inherited_environment(sandboxed=True) | {"LISTENER": address}
        environment["PATH"] += os.pathsep + os.defpath
        for name, (command, fix) in TRIALS.items():
            with set_after(SECONDS, Event()) as halt:
                trial = run_program(
                    in_shell(command), cwd=folder, environment=environment, sandbox=sandbox, halt=halt
                )
            said = f"it did not finish in {SECONDS} seconds" if halt.is_set() else summary_line(trial.output)
            if trial.exit_code:
                yield f"The trial of {name} failed: {said.rstrip('.') or 'it printed nothing'}. {fix}"
