"""What the strict sandbox costs: a run's start, a warm install, and the server's memory afterwards."""

import io
import json
import shutil
import subprocess
import tarfile
import time
import zipfile
from pathlib import Path
from statistics import median

from tests.benchmarks.measuring import Row, mib, ms, ratio, resident
from tests.benchmarks.start import BARE
from tests.support.environment import clean_environment
from tests.support.repositories import git, make_repository
from tests.support.servers import COMMAND, server_process
from tests.support.site import Site, fetch

STARTS = 15
INSTALLS = 7
PACKAGES, FILES_EACH = 40, 75
SOURCE = "".join(f"value_{number} = {number}\n" for number in range(600))


def measure(folder):
    environment = clean_environment(folder / "machine") | {"npm_config_offline": "true", "UV_OFFLINE": "1"}
    tools = {name: path for name in ("uv", "npm") if (path := shutil.which(name))}
    for name, path in tools.items():
        Path(environment["PATH"], name).symlink_to(path)
    with server_process(folder / "data", environment=environment, command=COMMAND) as api:
        yield _start(api, make_repository(folder / "plain"))
        for name, make, command in (("uv", _python_project, "uv sync"), ("npm", _node_project, "npm ci")):
            if name in tools:
                make(repository := make_repository(folder / name), environment)
                git(repository, "add", "--all")
                git(repository, "commit", "--message", "Add the dependencies")
                yield _install(api, repository, command)
        with Site() as site:
            assert (
                "200"
                in api.run_now(api.create(fetch(site.url), permission="auto", allowed_hosts=[site.host]))[
                    "output"
                ]
            )
        with server_process(folder / "data", environment=environment, command=BARE) as bare:
            work = "Memory, idle after strict runs"
            yield ratio(work, resident(api), "bare app", resident(bare), within=2, shown=mib)


def _start(api, repository):
    where = {"workspace": str(repository), "isolation": "worktree", "permission": "edit"}
    pair = [api.create("date +%s.%N", sandbox=sandbox, **where) for sandbox in ("strict", "off")]
    _, *rounds = ([_until_it_starts(api, each) for each in pair] for _ in range(1 + STARTS))
    strict, off = map(median, zip(*rounds, strict=True))
    measured = f"{ms(strict)} ({strict / off:.1f}×), which adds {ms(strict - off)}"
    work = "A run's start under `strict`"
    return Row(work, "within 2×", measured, f"no sandbox: {ms(off)}", strict <= 2 * off)


def _until_it_starts(api, automation):
    began = time.time()
    run = api.start(automation)
    # Asking any sooner would compete with the start.
    time.sleep(0.6)
    return float(api.finish(run)["output"]) - began


def _install(api, repository, command):
    timed = f"date +%s.%N > times && {command} && date +%s.%N >> times"
    where = {"workspace": str(repository), "isolation": "worktree", "keep_changes": False}
    pair = [
        api.create("cat times", setup_command=timed, permission=level, **where) for level in ("auto", "full")
    ]
    # The first round fills both caches.
    _, *rounds = ([_setup_seconds(api, each) for each in pair] for _ in range(1 + INSTALLS))
    inside, outside = map(median, zip(*rounds, strict=True))
    work = f"A warm `{command}` under `strict`, {PACKAGES * FILES_EACH:,} files"
    return ratio(work, inside, "no sandbox", outside, within=1.3)


def _setup_seconds(api, automation):
    run = api.run_now(automation)
    assert run["status"] == "completed", run["message"]
    began, ended = map(float, run["output"].split())
    return ended - began


def _python_project(repository, environment):
    # Beside the tools, so that the sandbox can read them and their path never changes.
    (wheels := Path(environment["PATH"], "wheels")).mkdir()
    names = [f"package{number}" for number in range(PACKAGES)]
    for name in names:
        with zipfile.ZipFile(wheels / f"{name}-1-py3-none-any.whl", "w") as wheel:
            for number in range(FILES_EACH):
                wheel.writestr(f"{name}/module{number}.py", SOURCE)
            wheel.writestr(
                f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"
            )
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    (repository / "pyproject.toml").write_text(
        f'[project]\nname = "bench"\nversion = "1"\ndependencies = {names}\n'
        f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]\n'
    )


def _node_project(repository, environment):
    names = [f"package{number}" for number in range(PACKAGES)]
    for name in names:
        files = {f"module{number}.js": SOURCE for number in range(FILES_EACH)}
        files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
        with tarfile.open(repository / f"{name}.tgz", "w:gz") as archive:
            for file, text in files.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
    (repository / "package.json").write_text(
        json.dumps({"dependencies": {name: f"file:{name}.tgz" for name in names}})
    )
    subprocess.run(
        ["npm", "install", "--package-lock-only"],
        cwd=repository,
        env=environment,
        capture_output=True,
        check=True,
    )
