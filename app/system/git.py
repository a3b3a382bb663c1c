"""Call git on a stranger's repository, with nobody there to answer a prompt."""

import os
import re
import subprocess
from pathlib import Path

from app.core.problems import Unavailable
from app.system.processes import ProcessTree

TIME_LIMIT_SECONDS = 120.0

_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "gc.auto=0")
_VARIABLES = {
    # Leaves out ext:: and the other transports that run a command named in the address.
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# The user's sign-ins and network settings stay. Other GIT_ variables could name another repository.
_INHERITED = re.compile(r"(?!GIT_|DAWNRUN_)|GIT_(SSH|SSL_|PROXY_|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")


def git(*args: str, cwd: Path) -> str:
    """Git's output. A failure is `Unavailable`, with what git said, less any password."""
    environment = {name: value for name, value in os.environ.items() if _INHERITED.match(name)} | _VARIABLES
    processes, pipe = ProcessTree(), subprocess.PIPE
    with processes.spawn(
        ["git", *_OPTIONS, *args], cwd=cwd, env=environment, stdout=pipe, stderr=pipe
    ) as call:
        try:
            output, errors = call.communicate(timeout=TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"git {args[0]} did not finish in {TIME_LIMIT_SECONDS:g} seconds.") from None
        finally:
            processes.end()
    if call.returncode:
        said = " ".join(re.sub(r"(?<=://)[^/\s]+@", "", errors.decode(errors="replace")).split())
        raise Unavailable(f"git {args[0]} failed: {said[:500].rstrip('.')}.")
    return os.fsdecode(output).removesuffix("\n")
