"""The one way in which Dawnrun calls git: nothing that a run may have written gets to execute."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.core.statuses import Reason, RunFailed
from app.system.git import NO_PROGRAMS, as_options, unattended_environment, without_passwords
from app.system.process.tree import ProcessTree

TIME_LIMIT_SECONDS = 600.0
NETWORK_TIME_LIMIT_SECONDS = 120.0

SETTINGS = (
    *NO_PROGRAMS,
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "commit.gpgSign=false",
    "push.gpgSign=false",
    "submodule.recurse=false",
    "maintenance.auto=false",
)
VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
LFS_FILTER = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")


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
        if done.returncode and not os.path.lexists(self.folder):
            raise GitFailed(f"There is no folder at {self.folder}.", "Restore it and try again.")
        if done.returncode:
            raise GitFailed(self._cause(args, done.stderr), "Put that right and try again.")
        return done.stdout

    def ask(self, *args: str) -> str | None:
        """For a question that git answers with "no" by failing."""
        done = self._run(args, b"")
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def commit(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def count(self, *revisions: str) -> int:
        return int(self("rev-list", "--count", *revisions, "--"))

    def online(self, *args: str) -> None:
        """Talk to a remote. It runs under a keeper, because ssh and its like can hang."""
        fix = "Check the network, and that git can sign in to the remote without a prompt."
        processes = ProcessTree()
        with processes.spawn(
            self._argv(args), cwd=Path("/"), env=self._environment(), stderr=subprocess.PIPE
        ) as process:
            try:
                _, errors = process.communicate(timeout=NETWORK_TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired as late:
                cause = f"git {args[0]} did not finish in {late.timeout:g} seconds."
                raise GitFailed(cause, fix, transient=True) from None
            finally:
                processes.end()
        if process.returncode:
            raise GitFailed(self._cause(args, errors), fix)

    def without_programs(self) -> "Git":
        """Turn off configured filters and hooks: an attribute can pick one that runs a changed script."""
        listing = self.ask("config", "--null", "--get-regexp", r"^(filter|hook)\..*\.") or ""
        settings = []
        for entry in filter(None, listing.split("\0")):
            key, _, command = entry.partition("\n")
            section, _, name = key.rpartition(".")
            if key.startswith("hook."):
                settings.append(f"{section}.enabled=false")
            # Git LFS runs nothing from the checkout, and without it large files are only pointers.
            elif name != "required" and not LFS_FILTER.fullmatch(command):
                settings += [f"{key}=", f"{section}.required=false"]
        return self.using(*settings)

    def _run(self, args: tuple[str, ...], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        if any("\0" in argument for argument in args):
            raise GitFailed("A name or message for git contains a NUL character.", "Remove it.")
        try:
            return subprocess.run(
                self._argv(args),
                env=self._environment(),
                input=stdin,
                capture_output=True,
                timeout=TIME_LIMIT_SECONDS,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"git could not be started: {error.strerror}."
            raise GitFailed(cause, "Install git 2.31 or later, on Dawnrun's PATH.") from None
        except subprocess.TimeoutExpired as late:
            cause = f"git {args[0]} did not finish in {late.timeout:g} seconds in {self.folder}."
            raise GitFailed(cause, "Check that its disk responds, and ignore very large files.") from None

    def _argv(self, args: tuple[str, ...]) -> list[str]:
        return ["git", "--no-pager", "-C", str(self.folder), *as_options(self.settings), *args]

    def _environment(self) -> dict[str, str]:
        # A relative entry would find programs in the checkout.
        path = os.pathsep.join(entry for entry in os.get_exec_path() if entry.startswith("/"))
        own = {name: str(value) for name, value in self.variables.items()}
        return unattended_environment() | VARIABLES | {"PATH": path or os.defpath} | own

    def _cause(self, args: tuple[str, ...], errors: bytes) -> str:
        said = without_passwords(errors)
        return f"git {args[0]} failed in {self.folder}: {said[:1000].rstrip('.')}."
