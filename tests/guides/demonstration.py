"""The guides' repositories, their issues on the fake GitHub, and an agent that is scripted for them."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from app.system.settings import Settings
from tests.support import fake_agent
from tests.support.dependent_projects import PROJECTS
from tests.support.findings import tool
from tests.support.github import FakeGitHub
from tests.support.github.driving import pointed_at, put_on_github
from tests.support.needs import need
from tests.support.registry import Registry
from tests.support.repositories import commit, git, make_repository
from tests.support.servers import TOKEN

MAKE = shutil.which("make")
MAKEFILE = "test:\n\t@python3 -B -m unittest\n\nlinks:\n\t@echo No broken links.\n"
RIGHT, WRONG = "(total + size - 1) // size", "total // size"
PAGING = '''def page_count(total, size):
    """How many pages it takes to list `total` orders."""
    return {}


def page(orders, number, size=20):
    start = (number - 1) * size
    return orders[start : start + size]
'''
TESTS = """import unittest

from paging import page_count


class Paging(unittest.TestCase):
    def test_full_pages(self):
        self.assertEqual(page_count(40, 20), 2)

    def test_a_partial_last_page(self):
        self.assertEqual(page_count(41, 20), 3)
"""
DIGEST = """Orders can now be exported, and a change to paging needs a second look.

- **Export.** Orders can be written as CSV, one row for each.
- **Paging.** `page_count` is shorter, and now rounds down.

### Worth a look

"Simplify the page count" changes behaviour: 41 orders now make two pages of 20, so the last order is on none.
"""
NEW_TEST = """
    def test_a_single_order(self):
        self.assertEqual(page_count(1, 20), 1)
"""
FIX = "Count a partial last page\n\n`page_count` rounded down, and now rounds up again (`paging.py:3`)."
STYLES = "td { padding: 4px }\n"
SHRINK = "uniq site.css > smaller && mv smaller site.css"
ISSUES = {
    "Page 0 shows no orders and no error": (
        "medium",
        "paging.py",
        "**Bug.** `page` turns the number 0 into a negative start, so the slice is empty. "
        "No other issue reports this.\n\n**Next step:** refuse a number below 1.\n\n"
        "> Thank you, I can reproduce this. Pages start at 1, and asking for 0 should be an error.",
    ),
    "The export breaks on a comma in an address": (
        "high",
        "export.py",
        "**Bug.** Fields are joined without quotes, so an address with a comma moves every later column. "
        "Exports made since Friday may be wrong.\n\n**Next step:** write the rows with `csv.writer`.\n\n"
        "> Thank you for the report. Could you tell us which program reads the file, so that we can try it?",
    ),
}
FINDINGS = [
    tool("report_finding", key=f"#{n}", title=f"#{n} {title}", severity=severity, path=path, body=body)
    for n, (title, (severity, path, body)) in enumerate(ISSUES.items(), 1)
]
JOBS = {
    # First, since a review is told the task too.
    "Review another agent's change": [{"say": "I have no objection."}],
    "Summarise the new commits": [{"run": "git log -p -3", "title": "git log -p -3"}, {"say": DIGEST}],
    "This project's check fails": [
        {"write": "paging.py", "text": PAGING.format(RIGHT)},
        {"write": "test_paging.py", "text": TESTS + NEW_TEST},
        {"say": FIX},
    ],
    "Improve the number": [{"run": SHRINK}, {"say": "Drop a repeated rule"}],
    "Triage this repository's": [*FINDINGS, {"say": "Two issues need you. The export's is the more urgent."}],
    "Choose the label": [{"say": "The reporter asks how to do something.\n\nLabels: question"}],
}


def make_project(name):
    folder = make_repository(Path.home() / "code" / name)
    for file, text in {
        "Makefile": MAKEFILE,
        "paging.py": PAGING.format(RIGHT),
        "test_paging.py": TESTS,
        "site.css": STYLES * 2,
    }.items():
        commit(folder, file, text)
    return folder


def break_a_test(folder, *, at=None):
    commit(folder, "paging.py", PAGING.format(WRONG), "Simplify the page count", at=at)


def add_the_export(folder, *, at=None):
    commit(
        folder, "export.py", 'def row(order):\n    return ",".join(order)\n', "Export orders as CSV", at=at
    )
    git(folder, "push", "--quiet")


@contextmanager
def outdated_shop():
    """A repository with three updates, of which `tax` breaks a test."""
    with Registry() as registry, patch.dict(os.environ, registry.variables):
        folder = make_repository(Path.home() / "code/shop")
        PROJECTS["npm"].commit_to(folder, registry, ["cart", "money", "tax"])
        for name, word in {"cart": "good", "money": "good", "tax": "bad"}.items():
            registry.publish(name, "1.1.0", word)
        yield folder


@contextmanager
def demonstration(data_folder):
    """Needs the clean environment, whose home folder gets the repositories."""
    need(MAKE, "make")
    Path(os.environ["PATH"], "make").symlink_to(MAKE)
    folders = {name: make_project(name) for name in ("api", "web", "docs")}
    with FakeGitHub() as hub:
        github = hub.repo("example/api")
        put_on_github(folders["api"], github)
        for title in ISSUES:
            github.open_issue(title)
        agents = {"demo": {"command": [*fake_agent.COMMAND, f"--jobs={json.dumps(JOBS)}"]}}
        settings = Settings(home=data_folder, token=TOKEN, agents=agents)
        settings = pointed_at(hub, settings).model_copy(update={"github_poll_seconds": 1})
        yield SimpleNamespace(settings=settings, github=github, **folders)
