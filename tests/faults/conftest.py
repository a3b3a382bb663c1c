import socket

import pytest

from app.context import open_context
from app.system.clock import Clock
from tests.support.github import FakeGitHub
from tests.support.servers import serving


@pytest.fixture
def isolated_api(settings, monkeypatch):
    """A whole server for generated input. It starts no run, and reaches only the stand-in for GitHub."""
    with FakeGitHub() as hub:
        settings = hub.settings(settings.home, token=settings.token, database_url=settings.database_url)
        # Run now is accepted as ever, and waits for good.
        settings.max_parallel_runs = 0
        with open_context(settings, Clock()) as ctx, serving(ctx) as api:
            strayed = refuse_all_but({hub.url, api.url}, monkeypatch)
            api.ctx, api.repository = ctx, "acme/widgets"
            hub.repo(api.repository)
            yield api
            started = [run for run in api.read("/runs", limit=10_000)["items"] if run["started_at"]]
    assert not strayed and not started


def refuse_all_but(urls, monkeypatch):
    """Return the list of other addresses that anything in this process then tries to look up."""
    strayed, look_up = [], socket.getaddrinfo

    def guarded(host, port, *others, **options):
        if f"http://{host.decode() if isinstance(host, bytes) else host}:{port}" not in urls:
            strayed.append((host, port))
            raise socket.gaierror("Not an address of this test.")
        return look_up(host, port, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    return strayed
