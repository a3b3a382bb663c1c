"""One reader follows every command of the guides, on one server."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from app.context import open_context
from app.system.clock import Clock
from tests.guides.demonstration import RIGHT, add_the_export, break_a_test, demonstration
from tests.guides.reading import Reader
from tests.support.dependent_projects import PROJECTS
from tests.support.environment import SYSTEMCTL, install_program
from tests.support.registry import Registry
from tests.support.repositories import git, make_repository
from tests.support.servers import serving
from tests.support.terminal import found_by_clients
from tests.support.waiting import eventually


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
            for guide in (digest, nightly_fix, triage, many_repositories, coming_back, updates):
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

    assert f"+    return {RIGHT}" in reader.follow("nightly-fix")
    assert RIGHT in (demo.api / "paging.py").read_text()
    git(demo.api, "commit", "--all", "--message", "Count a partial last page")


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
    with Registry() as registry, patch.dict(os.environ, registry.variables):
        PROJECTS["npm"].commit_to(make_repository(Path.home() / "code/shop"), registry, ["cart"])
        registry.publish("cart", "1.1.0")
        assert "| `cart` | 1.0.0 | 1.1.0 |" in reader.follow("dependency-updates")
