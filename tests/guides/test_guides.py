"""One reader follows every command of the guides, on one server."""

import sys
from pathlib import Path

import pytest

from app.context import open_context
from app.system.clock import Clock
from tests.guides.demonstration import (
    RIGHT,
    STYLES,
    add_the_export,
    break_a_test,
    demonstration,
    outdated_shop,
)
from tests.guides.reading import Reader
from tests.support.environment import SYSTEMCTL, install_program
from tests.support.repositories import git
from tests.support.servers import serving
from tests.support.terminal import found_by_clients
from tests.support.waiting import eventually


@pytest.mark.timeout(400)
@pytest.mark.skipif(sys.platform != "linux", reason="The stand-in is for systemd")
def test_the_guides_commands_do_what_the_guides_say(settings, migrated):
    reader = Reader(settings.home)
    # The stand-in starts nothing, so the service is installed first and the test starts the server.
    install_program("systemctl", SYSTEMCTL)
    assert "The service is running" in reader.follow("leaving-it-running")

    with (
        demonstration(settings.home) as demo,
        open_context(demo.settings, Clock()) as ctx,
        serving(ctx) as api,
    ):
        api.ctx = ctx
        with found_by_clients(api):
            for guide in (digest, nightly_fix, triage, many_repositories, coming_back, updates, measure):
                guide(reader, demo, api)

    assert {guide: blocks for guide, blocks in reader.blocks_left.items() if blocks} == {}


def digest(reader, demo, api):
    add_the_export(demo.api)
    assert "Worth a look" in reader.follow("digest")
    assert "Export orders as CSV" in str(api.read("/runs/1/events"))

    reader.follow("digest")
    saved = api.read("/automations/1")
    assert saved["trigger"] == {"kind": "weekdays", "time": "08:30"}
    assert (saved["enabled"], saved["only_if_new_commits"], saved["permission"]) == (True, True, "read-only")


def nightly_fix(reader, demo, api):
    break_a_test(demo.api)
    reader.follow("nightly-fix")
    (run,) = api.read("/runs", automation_id=2)["items"]
    assert (run["check_before"], run["checked"], git(demo.api, "status", "--short")) == ("failed", True, "")
    assert run["evidence"] == "Mends 1, breaks 0. 1 new test fails without the fix."

    assert f"+    return {RIGHT}" in reader.follow("nightly-fix")
    assert RIGHT in (demo.api / "paging.py").read_text()
    assert git(demo.api, "status", "--short") == ""


def triage(reader, demo, api):
    assert "#2 The export breaks" in reader.follow("triage")
    assert demo.github.comments == []

    reader.follow("triage")
    issue = demo.github.issues[demo.github.open_issue("How do I export?", by="visitor")]
    assert [label["name"] for label in eventually(lambda: issue["labels"], seconds=90)] == ["question"]


def many_repositories(reader, demo, api):
    reader.follow("many-repositories")
    members = api.read(f"/groups/{api.read('/automations/2')['group_id']}")["members"]
    checks = {Path(each["workspace"]).name: each["check_command"] for each in members}
    assert checks == {"api": "make test", "web": "make test", "docs": "make links"}

    break_a_test(demo.web)
    listed = reader.follow("many-repositories")
    assert all(f"Nightly fix ({folder})" in listed for folder in ("api", "web"))


def coming_back(reader, demo, api):
    inbox = reader.follow("leaving-it-running")
    assert all(item in inbox for item in ("Nightly fix (web)", "#2 The export breaks"))

    reader.follow("leaving-it-running")
    assert (Path.home() / "dawnrun-backup.db").read_bytes().startswith(b"SQLite format 3")


def updates(reader, demo, api):
    with outdated_shop() as shop:
        assert "| `cart` | 1.0.0 | 1.1.0 |" in reader.follow("dependency-updates")
        assert "tax 1.1.0 breaks" in reader.follow("dependency-updates")

    locked = git(shop, "show", "HEAD:package-lock.json")
    assert all(each in locked for each in ("cart-1.1.0", "money-1.1.0", "tax-1.0.0"))


def measure(reader, demo, api):
    # The base's failing test is a known failure, and no reason to undo a gain.
    assert "Improve a number: from 40 to 20" in reader.follow("measured-improvement")

    reader.follow("measured-improvement")
    run = api.read("/runs")["items"][0]
    branch = api.read(f"/runs/{run['id']}/change")["branch"]
    assert (run["measure_before"], run["measure_after"], run["checked"]) == (40, 20, True)
    assert git(demo.web, "show", f"{branch}:site.css") == STYLES.strip()
    assert git(demo.web, "log", "-1", "--format=%B", branch).startswith(
        "Drop a repeated rule\n\nFrom 40 to 20."
    )
