"""The real command: starting, crashing, and installed from a wheel or a git URL."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

from app.web.rendering import static_address
from tests.support.model.server import ModelServer
from tests.support.model.steps import Call, Say
from tests.support.repositories import commit, git
from tests.support.servers import COMMAND, server_process
from tests.support.waiting import eventually

PROJECT = Path(__file__).parents[1]
# Building needs the package index, which the clean environment cannot find.
BUILD_ENVIRONMENT = dict(os.environ)

pytestmark = pytest.mark.usefixtures("clean_machine")


def serve(home, *options):
    argv = [*COMMAND, "serve", "--no-browser", *options]
    return subprocess.run(
        argv, env=os.environ | {"DAWNRUN_HOME": str(home)}, capture_output=True, text=True, timeout=60
    )


def test_a_second_server_refuses_and_points_to_the_first(tmp_path):
    with server_process(tmp_path / "data", command=COMMAND) as api:
        second = serve(tmp_path / "data", "--port", "0")
        same_port = serve(tmp_path / "other", "--port", api.url.rpartition(":")[2])

        assert second.returncode and api.url in second.stderr
        assert same_port.returncode and "--port" in same_port.stderr
        assert api.run_now(api.create())["status"] == "completed"
    assert (tmp_path / "data").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_after_a_crash_running_runs_are_interrupted_and_pending_ones_start(tmp_path, repo, ending):
    one_at_a_time = os.environ | {"DAWNRUN_MAX_PARALLEL_RUNS": "1"}
    work = f"echo half > work.txt; setsid sleep 600 & echo $! > {tmp_path}/pid; echo begun; sleep 600"
    with server_process(tmp_path / "data", environment=one_at_a_time, command=COMMAND) as api:
        running = api.start(api.create(work, permission="full", workspace=str(repo), isolation="worktree"))
        eventually(lambda: api.session(running).endswith("begun\n"))
        pending = api.start(api.create())
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        getattr(api.process, ending)()
        api.process.wait()

    with server_process(tmp_path / "data") as api:
        assert api.finish(running)["reason"] == "interrupted"
        assert api.session(running).endswith("begun\n")
        assert "+half" in api.get(f"/runs/{running['id']}/diff").text
        assert api.finish(pending)["status"] == "completed"
        assert not child.is_running()


def test_an_idle_server_imports_no_model_library_and_nothing_optional(tmp_path):
    heavy = {
        "acp",
        "anthropic",
        "apprise",
        "httpx",
        "mcp",
        "openai",
        "psycopg",
        "pydantic_ai",
    }
    code = f"import sys, app.cli.main, app.server; print(*{heavy} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_dawnrun_runs_an_automation_from_another_folder(tmp_path, repo, source):
    def build(*argv):
        subprocess.run(argv, env=BUILD_ENVIRONMENT, check=True, capture_output=True)

    checkout = tmp_path / "checkout"
    for name in ("app", "templates", "static", "migrations"):
        shutil.copytree(PROJECT / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(PROJECT / name, checkout)
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        git(checkout, *step)
    package = f"git+{checkout.as_uri()}"
    if source == "wheel":
        build(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, checkout)
        [package] = tmp_path.glob("*.whl")
    installed = tmp_path / "venv"
    venv.create(installed, symlinks=True)
    build(sys.executable, "-m", "pip", "--python", installed / "bin/python", "install", "--no-deps", package)
    # The pinned dependencies are borrowed. A folder named in a .pth file brings no editable install along.
    [packages] = installed.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    shutil.rmtree(checkout)
    # Users' repositories often have an `app` of their own.
    commit(repo, "app/__init__.py", "raise SystemExit('the wrong app')", message="Prune the orchard")

    with ModelServer([Call("run_command", {"command": "git log --oneline"}), Say("One commit.")]) as model:
        environment = os.environ | {"DAWNRUN_MODEL": "m1", "DAWNRUN_MODEL_URL": f"{model.url}/v1"}
        with server_process(
            tmp_path / "data", environment=environment, command=[installed / "bin/dawnrun"], cwd=repo
        ) as api:
            run = api.run_now(
                api.create("Summarise the last day's commits", agent="builtin", workspace=str(repo))
            )

            assert (run["status"], run["output"]) == ("completed", "One commit."), run["message"]
            assert "Prune the orchard" in str(model.requests[-1])
            assert "Commit digest" in api.get(f"{api.url}/runs/{run['id']}").text
            assert api.get(f"{api.url}{static_address()}/vendor/htmx/LICENSE").status_code == 200
