"""Keeps Dawnrun running as a systemd user unit or a launchd agent, with the variables that it needs."""

import json
import os
import plistlib
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from app.core.problems import Invalid, Unavailable
from app.system.data_folder import write_private
from app.system.sandbox.toolchains import matching, names_a_tool_file

TIME_LIMIT_SECONDS = 120
LABEL = "local.dawnrun"
RESTART_SECONDS = 10
OPEN_FILES = 10_240
SYSTEMD_UNIT = """\
[Unit]
Description=Dawnrun, which runs coding agents on a schedule

[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
RestartSec={restart_seconds}
# The server stops its own runs first, so that it can record them.
KillMode=mixed
# Otherwise one build that runs out of memory would stop every run.
OOMPolicy=continue
# The sign-in link is printed here, and does not belong in the journal.
StandardOutput=null
StandardError=journal

[Install]
WantedBy=default.target
"""
VARIABLES_FILE = "service-variables.json"
# Set by the service's own file, so that a server in a terminal keeps that terminal's variables.
FILE_VARIABLE = "DAWNRUN_VARIABLES_FILE"
_NEEDED = re.compile(
    r"(?i:(https?|all|no)_proxy)|LANG|LC_\w+|(ANTHROPIC|OPENAI|GEMINI|OPENCODE|OPENROUTER)_\w+"
    r"|CLAUDE_(CONFIG_DIR|CODE_OAUTH_TOKEN|CODE_USE_\w+)|CODEX_(HOME|API_KEY)"
    r"|COPILOT_(HOME|MODEL|OFFLINE|GITHUB_TOKEN|GH_HOST|PROVIDER_\w+)|GOOGLE_(\w*API_KEY|CLOUD_\w+|GEMINI_BASE_URL)"
    r"|(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GH_HOST"
)
# These belong to whichever project the terminal was last used for.
_LEFT_OUT = ("VIRTUAL_ENV", "CONDA_PREFIX")


@dataclass(frozen=True)
class ServiceStatus:
    installed: bool
    running: bool
    file: Path


def install(*, home: Path, port: int, variables: Iterable[str] = ()) -> Path:
    """Starts Dawnrun now and at every login, in place of an earlier service. Returns the file written.

    `variables` are patterns for more that the service should get of this process's environment.
    """
    if not 0 < port < 65536:
        raise Invalid(f"{port} is not a port. Choose one from 1 to 65535.", field="port")
    argv = [sys.executable, "-P", "-m", "app", "serve", "--no-browser", "--port", str(port)]
    # A service starts with a bare PATH, on which agents, node and gh would be missing.
    path = os.pathsep.join(_lasting(entry) for entry in os.get_exec_path() if entry.startswith("/"))
    environment = {
        "PATH": path,
        "DAWNRUN_HOME": str(home.absolute()),
        FILE_VARIABLE: str(home.absolute() / VARIABLES_FILE),
    }
    for name, value in environment.items():
        if not value.isprintable():
            raise Invalid(f"{name} has a character that a service file cannot hold. Change it and try again.")
    manager = _manager()
    manager.require_available()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        manager.file.parent.mkdir(parents=True, exist_ok=True)
        manager.file.write_bytes(manager.file_contents(argv, environment))
    except OSError as error:
        cause = f"{error.filename} could not be written: {error.strerror}."
        raise Unavailable(f"{cause} Check the folder and its permissions.") from None
    _save_variables(home, also=variables)
    manager.start()
    return manager.file


def status() -> ServiceStatus:
    manager = _manager()
    installed = manager.file.exists()
    return ServiceStatus(installed, installed and manager.is_running(), manager.file)


def uninstall() -> bool:
    """Stops and removes the service, and returns whether there was one. The data folder stays."""
    manager = _manager()
    if not manager.file.exists():
        return False
    manager.remove()
    return True


class _Systemd:
    UNIT = "dawnrun.service"
    CONTROL = ("systemctl", "--user")

    def __init__(self) -> None:
        configuration = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = configuration / "systemd/user" / self.UNIT

    def file_contents(self, argv: list[str], environment: dict[str, str]) -> bytes:
        variables = " ".join(_quoted(f"{name}={value}") for name, value in environment.items())
        # systemd refuses these in a program's name, though not in an argument.
        if set(argv[0]) & set("'\"\\"):
            argv = ["/usr/bin/env", *argv]
        # The colon keeps a $ as it is.
        command = " ".join(map(_quoted, [f":{argv[0]}", *argv[1:]]))
        return SYSTEMD_UNIT.format(
            command=command, variables=variables, restart_seconds=RESTART_SECONDS
        ).encode()

    def require_available(self) -> None:
        try:
            _call(*self.CONTROL, "show", "--property=Version")
        except Unavailable as problem:
            raise Unavailable(
                f"There is no systemd for this user. {problem} Log in directly rather than through su or "
                "sudo, or have your own service manager run `dawnrun serve --no-browser`."
            ) from None

    def start(self) -> None:
        _call(*self.CONTROL, "daemon-reload")
        _call(*self.CONTROL, "enable", self.UNIT)
        _call(*self.CONTROL, "restart", self.UNIT)

    def is_running(self) -> bool:
        self.require_available()
        return _call(*self.CONTROL, "show", "--property=ActiveState", "--value", self.UNIT) == "active"

    def remove(self) -> None:
        self.require_available()
        _call(*self.CONTROL, "disable", "--now", self.UNIT)
        self.file.unlink()
        _call(*self.CONTROL, "daemon-reload")


class _Launchd:
    def __init__(self) -> None:
        self.file = Path.home() / "Library/LaunchAgents" / f"{LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{LABEL}"

    def file_contents(self, argv: list[str], environment: dict[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": argv,
                "EnvironmentVariables": environment,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ThrottleInterval": RESTART_SECONDS,
                # Otherwise launchd throttles its use of the CPU and disk, and allows it 256 open files.
                "ProcessType": "Interactive",
                "SoftResourceLimits": {"NumberOfFiles": OPEN_FILES},
                "StandardErrorPath": str(Path(environment["DAWNRUN_HOME"], "service.log")),
            }
        )

    def require_available(self) -> None:
        try:
            _call("launchctl", "print", self._domain)
        except Unavailable as problem:
            raise Unavailable(f"{problem} Log in to this Mac's desktop and try again.") from None

    def start(self) -> None:
        self._stop()
        _call("launchctl", "enable", self._service)
        _call("launchctl", "bootstrap", self._domain, str(self.file))

    def is_running(self) -> bool:
        return "state = running" in (self._state() or "")

    def remove(self) -> None:
        self._stop()
        self.file.unlink()

    def _state(self) -> str | None:
        try:
            return _call("launchctl", "print", self._service)
        except Unavailable:
            return None

    def _stop(self) -> None:
        if self._state() is None:
            return
        _call("launchctl", "bootout", self._service)
        # `bootout` returns before the service has gone, and until then `bootstrap` fails.
        deadline = time.monotonic() + TIME_LIMIT_SECONDS
        while self._state() is not None and time.monotonic() < deadline:
            time.sleep(0.2)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _lasting(folder: str) -> str:
    """Returns a folder of PATH, resolved if it is a link of fnm's, which lasts for only one login."""
    return os.path.realpath(folder) if "fnm_multishells" in folder else folder


def _manager() -> _Systemd | _Launchd:
    return _Launchd() if sys.platform == "darwin" else _Systemd()


def _call(*argv: str) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=TIME_LIMIT_SECONDS
        )
    except FileNotFoundError:
        raise Unavailable(f"{argv[0]} was not found.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{' '.join(argv)}` did not answer. Try again.") from None
    if done.returncode:
        raise Unavailable(f"`{' '.join(argv)}` failed: {done.stderr.strip().rstrip('.')}.")
    return done.stdout.strip()


def _save_variables(home: Path, *, also: Iterable[str] = ()) -> None:
    """Stores the terminal's keys and network and toolchain settings. Others can read a service's own file."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if (_NEEDED.fullmatch(name) or names_a_tool_file(name)) and name not in _LEFT_OUT
    } | matching(os.environ, also)
    write_private(home / VARIABLES_FILE, json.dumps(kept, indent=2, sort_keys=True))


def load_variables() -> None:
    """In a service, adds the stored variables to this process's environment."""
    if not (file := os.environ.pop(FILE_VARIABLE, None)):
        return
    try:
        with suppress(FileNotFoundError):
            os.environ.update(json.loads(Path(file).read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise Invalid(f"{file} cannot be read: {error}. Run `dawnrun service install` again.") from None
