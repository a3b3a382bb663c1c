import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pytest

from app.core.evidence.results import Report
from app.test_runners.collector import Collector
from tests.support.needs import need
from tests.support.small_projects import RUNNERS


@dataclass
class Checked:
    exit_code: int
    output: str
    report: Report

    @property
    def outcomes(self):
        assert self.report, (self.report, self.output)
        return {name: result.outcome for name, result in self.report.tests.items()}


class Project:
    """A small project, whose commands find only the runners and the programs that a test names."""

    def __init__(self, scratch):
        self.scratch, self.top = scratch, scratch / "the project"
        (scratch / "bin").mkdir()
        path = f"{RUNNERS}/bin:{RUNNERS}/node_modules/.bin:{scratch}/bin"
        self.environment = {"PATH": path, "HOME": str(scratch), "LANG": "C.UTF-8", "CI": "true"}
        self.environment |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
        self.needs("sh")

    def needs(self, *programs):
        for name in programs:
            need(found := shutil.which(name), name)
            (self.scratch / "bin" / name).symlink_to(found)

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(dedent(text))

    def files(self):
        return {os.path.join(folder, name) for folder, _, names in os.walk(self.top) for name in names}  # noqa: PTH118

    def run(self, command, variables=None, subfolder=""):
        return subprocess.run(
            ["/bin/sh", "-c", command],
            cwd=self.top / subfolder,
            env=self.environment | (variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def check(self, command, *, only=(), subfolder=""):
        folder = Path(tempfile.mkdtemp(prefix="with space ", dir=self.scratch))
        cwd = self.top / subfolder
        collector = Collector(folder, top=self.top, cwd=cwd, environment=self.environment, only=only)
        done = self.run(command, collector.variables, subfolder)
        return Checked(done.returncode, done.stdout, collector.read())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def installed():
    need((RUNNERS / ".installed").exists(), "the test runners (`make test`)")
    return RUNNERS
