"""Runs git without prompts or hooks, so that it is safe unattended and on an untrusted repository."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from app.core.problems import Unavailable
from app.system.process.tree import ProcessTree

TIME_LIMIT_SECONDS = 120.0

NO_PROGRAMS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# Leaves out ext:: and the other transports that run a command named in the address.
_PLAIN_TRANSPORTS = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
# The user's sign-ins and network settings stay. Other GIT_ variables could name another repository.
_INHERITED = re.compile(r"(?!GIT_|DAWNRUN_)|GIT_(SSH|SSL_|PROXY_|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")


def unattended_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _INHERITED.match(name)} | _NO_PROMPTS


def as_options(settings: Iterable[str]) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def without_credentials(text: str) -> str:
    """Removes the sign-in from each address in the text. The name in one for ssh is no secret, and stays."""
    return re.sub(r"(?<!ssh://)(?<=://)[^/\s]+@", "", text)


def without_passwords(errors: bytes) -> str:
    return " ".join(without_credentials(errors.decode(errors="replace")).split())


def config_text(entries: Iterable[tuple[str, str]]) -> str:
    """Returns a config file with these keys and values."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", r"\n") + '"'

    lines = []
    for key, value in entries:
        section, *middle, name = key.split(".")
        header = f"{section} {quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {quoted(value)}\n")
    return "".join(lines)


def git(*args: str, cwd: Path) -> str:
    """Runs git and returns its output. A failure raises Unavailable with git's message, less any password."""
    environment = unattended_environment() | _PLAIN_TRANSPORTS
    processes, pipe = ProcessTree(), subprocess.PIPE
    with processes.spawn(
        ["git", *as_options(NO_PROGRAMS), *args], cwd=cwd, env=environment, stdout=pipe, stderr=pipe
    ) as call:
        try:
            output, errors = call.communicate(timeout=TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"git {args[0]} did not finish in {TIME_LIMIT_SECONDS:g} seconds.") from None
        finally:
            processes.end()
    if call.returncode:
        raise Unavailable(f"git {args[0]} failed: {without_passwords(errors)[:500].rstrip('.')}.")
    return os.fsdecode(output).removesuffix("\n")
