"""The files that describe Dawnrun to systemd and to launchd."""

import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

LABEL = "local.dawnrun"
RESTART_SECONDS = 10
OPEN_FILES = 10_240


def systemd_unit(argv: Sequence[str], environment: Mapping[str, str]) -> bytes:
    variables = " ".join(_quoted(f"{name}={value}") for name, value in environment.items())
    # systemd refuses these in a program's name, though not in an argument.
    if set(argv[0]) & set("'\"\\"):
        argv = ["/usr/bin/env", *argv]
    # The colon keeps a $ as it is.
    command = " ".join(map(_quoted, [f":{argv[0]}", *argv[1:]]))
    return f"""\
[Unit]
Description=Dawnrun, which runs coding agents on a schedule

[Service]
ExecStart={command}
Environment={variables}
Restart=on-failure
RestartSec={RESTART_SECONDS}
# The server stops its own runs first, so that it can record them.
KillMode=mixed
# Otherwise one build that runs out of memory would stop every run.
OOMPolicy=continue
# The sign-in link is printed here, and does not belong in the journal.
StandardOutput=null
StandardError=journal

[Install]
WantedBy=default.target
""".encode()


def launchd_plist(argv: Sequence[str], environment: Mapping[str, str], *, log: Path) -> bytes:
    return plistlib.dumps(
        {
            "Label": LABEL,
            "ProgramArguments": list(argv),
            "EnvironmentVariables": dict(environment),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_SECONDS,
            # Otherwise launchd throttles its use of the CPU and disk, and allows it 256 open files.
            "ProcessType": "Interactive",
            "SoftResourceLimits": {"NumberOfFiles": OPEN_FILES},
            "StandardErrorPath": str(log),
        }
    )


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
