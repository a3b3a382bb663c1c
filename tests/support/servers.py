"""The whole of Dawnrun over real HTTP: in a thread of the test's process, or as the real command."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from app import server
from tests.support import forks
from tests.support.waiting import eventually

TOKEN = "a-token-for-tests"
# Loopback needs no proxy, and no certificates, which are slow to load.
PLAIN = {"trust_env": False, "verify": False}
COMMAND = [sys.executable, "-P", "-m", "app"]

_routes = []


class Api(httpx.Client):
    def __init__(self, url):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=60, **PLAIN)
        self.url, self.link = url, f"{url}/?token={TOKEN}"

    def read(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def create(self, prompt="echo done", **fields):
        response = self.post("/automations", json={"prompt": prompt, "agent": "script"} | fields)
        assert response.status_code == 201, response.text
        return response.json()

    def start(self, automation):
        return self.post(f"/automations/{automation['id']}/runs").raise_for_status().json()

    def finish(self, run, *, seconds=90):
        def finished():
            found = self.read(f"/runs/{run['id']}")
            return found if found["finished_at"] and not found["follow_up"] else None

        return eventually(finished, seconds=seconds)

    def run_now(self, automation):
        return self.finish(self.start(automation))

    def session(self, run):
        return "".join(
            event["text"] for event in self.read(f"/runs/{run['id']}/events", limit=10_000)["items"]
        )


@contextmanager
def serving(ctx):
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        ctx.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        ctx.folder.server_address.write_text(ctx.url)
        web = server.web_server(ctx)
        # FastAPI takes half a second to prepare its routes, which hold nothing of one server's own.
        router = web.config.app.router
        _routes[:] = router.routes = _routes or router.routes
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: web.started or not thread.is_alive())
            with Api(ctx.url) as api:
                yield api
        finally:
            web.should_exit = True
            thread.join()


@contextmanager
def server_process(home, *, environment=None, command=None, cwd=None):
    """Yields the Api, with the Popen as its `process`.

    By default it is forked, and has the test's clean environment.
    """
    settings = {"DAWNRUN_HOME": str(home), "DAWNRUN_TOKEN": TOKEN}
    argv = [*(command or forks.command("app")), "serve", "--port", "0", "--no-browser"]
    environment = dict(environment or os.environ) | settings
    with forks.Process(
        argv, env=environment, cwd=cwd or Path(home).parent, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            link = process.stdout.readline().split()[-1]
            with Api(link.partition("/?")[0]) as api:
                api.process = process
                api.get(f"{api.url}/healthz")
                yield api
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(30)
            finally:
                process.kill()


def kill(api, *, power_cut=False):
    """Kills a server's process. A power cut also takes the shells that wait to tidy up after it."""
    for child in psutil.Process(api.process.pid).children() if power_cut else ():
        if "last_will" in " ".join(child.cmdline()):
            child.kill()
    api.process.kill()
