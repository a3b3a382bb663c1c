"""A real Gitea of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.needs import need
from tests.support.waiting import eventually

# Found at import, before a test empties the environment.
INSTALLED = Path(__file__).parents[2] / ".venv/gitea/bin/gitea"
PROGRAM = str(INSTALLED) if INSTALLED.exists() else shutil.which("gitea")
# Gitea refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None
USER, PASSWORD = "octo", "a-password-for-tests"
SETTINGS = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@contextmanager
def running_gitea():
    """Yields a client for its API, with which a test does what a person would do on its pages."""
    need(PROGRAM, "Gitea")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # Not under pytest's folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="dawnrun-gitea-", dir="/tmp") as folder:
        (settings := Path(folder, "app.ini")).write_text(SETTINGS.format(folder=folder, port=port))
        for path in (folder, settings) if OWNER else ():
            shutil.chown(path, OWNER)
        command = [shutil.copy(PROGRAM, folder), "--config", settings]
        options = {
            "user": OWNER,
            "cwd": folder,
            "env": {"HOME": folder, "PATH": "/usr/local/bin:/usr/bin:/bin"},
        }
        options |= {"stdout": subprocess.DEVNULL}
        account = f"--username {USER} --password {PASSWORD} --email {USER}@example.invalid --admin"
        for step in ("migrate", f"admin user create {account} --must-change-password=false"):
            subprocess.run([*command, *step.split()], check=True, **options)
        url = f"http://127.0.0.1:{port}/api/v1"
        with (
            subprocess.Popen([*command, "web"], **options) as server,
            httpx.Client(base_url=url, auth=(USER, PASSWORD), trust_env=False, timeout=60) as api,
        ):

            def answers():
                with suppress(httpx.TransportError):
                    return api.get("/version").is_success

            try:
                eventually(answers, seconds=60)
                yield api
            finally:
                server.kill()
