"""Calls git with no prompt, hook or other configured program, since a run may have written those."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.steps import says_remote_is_away
from app.system.cancellation import POLL_SECONDS, checkpoint
from app.system.process.last_will import run_if_killed

TIME_LIMIT_SECONDS = 600.0
NETWORK_TIME_LIMIT_SECONDS = 120.0
GRACE_SECONDS = 0.5

Stream = IO[bytes] | int

# A run may have written `.lfsconfig`, so Git LFS is given no server, except by `online`.
NO_LFS_SERVER = ("lfs.url=file:///dev/null", "lfs.skipDownloadErrors=true")
SETTINGS = (
    *NO_LFS_SERVER,
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "commit.gpgSign=false",
    "push.gpgSign=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "checkout.workers=0",
)
VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# The user's sign-ins and network settings stay. Other GIT_ variables could name another repository.
_INHERITED = re.compile(r"(?!GIT_|DAWNRUN_)|GIT_(SSH|SSL_|PROXY_|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")


class GitFailed(RunFailed):
    def __init__(self, cause: str, fix: str, *, transient: bool = False) -> None:
        super().__init__(Reason.WORKSPACE_ERROR, f"{cause} {fix}", transient=transient)
        self.cause = cause


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str | Path] = field(default_factory=dict)
    settings: tuple[str, ...] = SETTINGS

    def using(self, *settings: str, **variables: str | Path) -> "Git":
        return replace(self, settings=self.settings + settings, variables={**self.variables, **variables})

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.raw(*args, stdin=stdin)).removesuffix("\n")

    def raw(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self._run(args, stdin)
        self._require_success(args, done)
        return done.stdout

    def ask(self, *args: str, stdin: bytes = b"") -> str | None:
        """Returns a command's output, or None where git says "no" by failing."""
        done = self._run(args, stdin)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """Returns whether `later` has `earlier` in its history, or is the same commit."""
        return self.ask("merge-base", "--is-ancestor", earlier, later) is not None

    def count(self, *revisions: str) -> int:
        return int(self("rev-list", "--count", *revisions, "--"))

    def names(self, *args: str, stdin: bytes = b"") -> list[str]:
        """Splits the output of a command that was given -z."""
        return self(*args, stdin=stdin).split("\0")[:-1]

    def for_each(self, names: Iterable[str], *args: str) -> list[str]:
        """Runs a command that reads names from standard input, unless there are none."""
        listing = os.fsencode("".join(f"{name}\0" for name in names))
        return self.names(*args, stdin=listing) if listing else []

    def ignored(self) -> list[str]:
        """Lists the outermost files and folders that are ignored. A folder's name ends in a slash."""
        return self.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")

    def write_to(self, file: Path, *args: str, stdin: bytes = b"") -> None:
        """Runs a command whose output may be too large for memory."""
        with file.open("wb") as output:
            self._require_success(args, self._run(args, stdin, stdout=output))

    def online(self, *args: str) -> str:
        """Talks to a remote, and returns what that said."""
        fix = "Check the network, and that git can sign in to the remote without a prompt."
        connected = replace(self, settings=tuple(each for each in self.settings if each not in NO_LFS_SERVER))
        # Not a pipe, which a shared connection of ssh's would keep open after git has ended.
        with tempfile.TemporaryFile() as said:
            with connected._started(args, subprocess.DEVNULL, subprocess.PIPE, said) as process:
                try:
                    # Nothing else would ever end an ssh that hangs.
                    with run_if_killed(f"kill -s TERM -- -{process.pid}"):
                        _communicate(process, NETWORK_TIME_LIMIT_SECONDS)
                except subprocess.TimeoutExpired:
                    cause = f"git {args[0]} did not finish in {NETWORK_TIME_LIMIT_SECONDS:g} seconds."
                    raise GitFailed(cause, fix, transient=True) from None
            said.seek(0)
            errors = said.read()
        if process.returncode:
            cause = self._cause(args, errors)
            if re.search(r"without .workflows?. (scope|permission)", cause):
                fix = "Run `gh auth refresh -s workflow`, or let your token change workflows."
            raise GitFailed(cause, fix, transient=says_remote_is_away(cause))
        return _one_line(errors)

    def _run(
        self, args: tuple[str, ...], stdin: bytes, *, stdout: Stream = subprocess.PIPE
    ) -> subprocess.CompletedProcess[bytes]:
        if any("\0" in argument for argument in args):
            raise GitFailed("A name or message for git contains a NUL character.", "Remove it.")
        checkpoint()
        with _as_file(stdin) as given, self._started(args, given, stdout, subprocess.PIPE) as process:
            try:
                output, errors = _communicate(process, TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                cause = f"git {args[0]} did not finish in {TIME_LIMIT_SECONDS:g} seconds in {self.folder}."
                raise GitFailed(cause, "Check that its disk responds, and ignore very large files.") from None
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    @contextmanager
    def _started(
        self, args: tuple[str, ...], stdin: Stream, stdout: Stream, stderr: Stream
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Starts git, and ends it with all that it has started if the block leaves it running."""
        argv, environment = self._argv(args), self._environment()
        try:
            process = subprocess.Popen(
                argv, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            cause = f"git could not be started: {error.strerror}."
            raise GitFailed(cause, "Install git 2.31 or later, on Dawnrun's PATH.") from None
        with process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    _end(process)

    def _require_success(self, args: tuple[str, ...], done: subprocess.CompletedProcess[bytes]) -> None:
        if done.returncode and not os.path.lexists(self.folder):
            raise GitFailed(f"There is no folder at {self.folder}.", "Restore it and try again.")
        if done.returncode:
            raise GitFailed(self._cause(args, done.stderr), "Put that right and try again.")

    def _argv(self, args: tuple[str, ...]) -> list[str]:
        options = (word for setting in self.settings for word in ("-c", setting))
        return ["git", "--no-pager", "-C", str(self.folder), *options, *args]

    def _environment(self) -> dict[str, str]:
        # A relative entry would find programs in the checkout.
        path = os.pathsep.join(entry for entry in os.get_exec_path() if entry.startswith("/"))
        own = {name: str(value) for name, value in self.variables.items()}
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.match(name)}
        return inherited | _NO_PROMPTS | VARIABLES | {"PATH": path or os.defpath} | own

    def _cause(self, args: tuple[str, ...], errors: bytes) -> str:
        return f"git {args[0]} failed in {self.folder}: {_one_line(errors)[:1000].rstrip('.')}."


def without_credentials(text: str) -> str:
    """Removes the sign-in from each address in the text. The name in one for ssh is no secret, and stays."""
    return re.sub(r"(?<!ssh://)(?<=://)[^/\s]+@", "", text)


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


def _one_line(errors: bytes) -> str:
    return " ".join(without_credentials(errors.decode(errors="replace")).split())


def _communicate(process: subprocess.Popen[bytes], seconds: float) -> tuple[bytes, bytes]:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=min(left, POLL_SECONDS))
        checkpoint()
    raise subprocess.TimeoutExpired(process.args, seconds)


def _end(process: subprocess.Popen[bytes]) -> None:
    # Unlike SIGKILL, this lets git remove its lock files.
    os.killpg(process.pid, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    # Also what git has started, if any of that is left.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def _as_file(data: bytes) -> Iterator[Stream]:
    """Yields input as a file, since `communicate` stops feeding a pipe after its first timeout."""
    if not data:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file
