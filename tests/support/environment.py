"""An environment in which nothing of this machine's own agents, settings or credentials can be found."""

import os
import shutil
import sys
from pathlib import Path

from tests.support.real_agents import SYSTEM_TOOLS

TOOLS = {name: shutil.which(name) for name in (*SYSTEM_TOOLS.split(), "yes", "seq", "setsid", "test", "ln")}
# A stand-in for `install_program`, which starts nothing.
SYSTEMCTL = """
case $2 in
  restart) echo active > "$0.state" ;;
  show) [ $# = 3 ] || cat "$0.state" ;;
esac
"""


def clean_environment(folder):
    home, tools = Path(folder, "user"), Path(folder, "bin")
    home.mkdir(parents=True, exist_ok=True)
    tools.mkdir(exist_ok=True)
    for name, path in (TOOLS | {"python3": sys.executable}).items():
        if path and not (tools / name).exists():
            (tools / name).symlink_to(path)
    return {
        "HOME": str(home),
        "PATH": str(tools),
        "LANG": "C.UTF-8",
        "XDG_CONFIG_DIRS": str(home / "machine-wide"),
    }


def install_program(name, script):
    program = Path(os.environ["PATH"], name)
    program.unlink(missing_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
