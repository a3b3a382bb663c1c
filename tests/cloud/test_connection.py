"""Connecting to GitHub with a token, and with the real GitHub CLI."""

import os
import shutil
from pathlib import Path

import pytest

from app.cloud import connection
from app.core.github.account import Account
from app.core.problems import Conflict, Invalid
from tests.support.github import FakeGitHub
from tests.support.github.driving import handle_events, on
from tests.support.needs import need
from tests.support.waiting import eventually

GH = shutil.which("gh")


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"github_token": None})


@pytest.fixture
def gh_hosts(ctx):
    """Puts the real gh on the test's own PATH, and returns the file in which it keeps its sign-ins."""
    need(GH, "the GitHub CLI, gh")
    Path(os.environ["PATH"], "gh").symlink_to(GH)
    hosts = Path.home() / ".config/gh/hosts.yml"
    hosts.parent.mkdir(parents=True)
    # Newer releases would otherwise ask GitHub while they upgrade the file.
    hosts.with_name("config.yml").write_text('version: "1"\n')
    return hosts


def test_the_real_gh_gives_the_token_of_this_host_only(dawnrun, hub, widgets, gh_hosts):
    gh_hosts.write_text("elsewhere.invalid:\n  user: octo\n  oauth_token: for-another-host\n")
    assert (connection.account(dawnrun.ctx), hub.requests) == (Account(hub.url, None), [])

    with gh_hosts.open("a") as hosts:
        hosts.write(f"{hub.url.removeprefix('http://')}:\n  user: octo\n  oauth_token: {hub.token}\n")
    assert connection.account(dawnrun.ctx) == Account(hub.url, "gh", "octo")

    dawnrun.create(f"echo Saw {hub.token}", enabled=True, trigger=on(), github_writes={"comment": True})
    widgets.open_issue()
    [run] = handle_events(dawnrun)
    assert (run.output.strip(), widgets.comments[0]["body"].split("\n")[0]) == ("Saw [secret]",) * 2


def test_a_token_is_saved_only_if_github_accepts_it_and_is_never_returned(api, hub):
    refused = api.put("/github/account", json={"token": "stale"})
    assert (refused.status_code, refused.json()["field"]) == (422, "token")
    assert not api.ctx.folder.config.exists()

    connected = api.put("/github/account", json={"token": f" {hub.token}\n"})
    assert connected.json() == {"url": hub.url, "token_from": "settings", "login": "octo", "problem": None}
    assert hub.token in api.ctx.folder.config.read_text()

    hub.fail(401, message="Bad credentials")
    assert "Bad credentials" in api.read("/github/account")["problem"]

    api.delete("/github/account").raise_for_status()
    assert api.read("/github/account")["token_from"] is None
    assert hub.token not in api.ctx.folder.config.read_text()


def test_a_saved_token_never_goes_to_a_new_address(ctx, hub, monkeypatch):
    connection.save(ctx, token=hub.token)

    with FakeGitHub() as other, pytest.raises(Invalid, match="for the old address"):
        connection.save(ctx, token="", url=other.url)
    assert other.requests == []

    monkeypatch.setenv("DAWNRUN_GITHUB_TOKEN", hub.token)
    with pytest.raises(Conflict, match="DAWNRUN_GITHUB_TOKEN is set"):
        connection.save(ctx, token="another")


def test_connecting_ends_the_wait_for_the_next_poll(api, hub, widgets):
    api.ctx.settings.github_poll_seconds = 600
    api.create("echo Thanks.", enabled=True, trigger=on(), github_writes={"comment": True})
    eventually(lambda: len(hub.requests) == 2)
    opened = widgets.open_issue()

    api.put("/github/account", json={"token": hub.token}).raise_for_status()

    assert eventually(lambda: widgets.comments_on(opened))
