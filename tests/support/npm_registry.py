"""An npm registry on loopback, which has the fake agent under Gemini's name."""

import io
import json
import os
import shutil
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from app.agents.installing import tested_package
from tests.support import fake_agent
from tests.support.loopback import LoopbackServer
from tests.support.needs import need

NPM = shutil.which("npm")
PACKAGE, VERSION = tested_package("gemini")


def tarball():
    # Like OpenCode's, it has no program until its own script has run.
    scripts = {"postinstall": "cp real.py program"}
    package = {"name": PACKAGE, "version": VERSION, "bin": {"gemini": "program"}, "scripts": scripts}
    real = f"#!/usr/bin/env python3\n{Path(fake_agent.__file__).read_text()}"
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(package), "program": "", "real.py": real}.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return package, packed.getvalue()


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_open.wait(60)
        package, body = tarball()
        if not self.path.endswith(".tgz"):
            release = package | {"dist": {"tarball": f"http://{self.server.host}/agent.tgz"}}
            body = json.dumps({"name": PACKAGE, "versions": {VERSION: release}}).encode()
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving_npm(monkeypatch):
    """Call it once PATH is the test's own."""
    need(NPM, "npm")
    Path(os.environ["PATH"], "npm").symlink_to(NPM)
    with LoopbackServer(Registry) as server:
        server.status, server.is_open = 200, threading.Event()
        server.is_open.set()
        monkeypatch.setenv("npm_config_registry", f"http://{server.host}")
        monkeypatch.setenv("npm_config_update_notifier", "false")
        monkeypatch.setenv("npm_config_prefer_online", "true")
        yield server
