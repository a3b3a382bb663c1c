import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from app.system.process import tree as processes
from app.system.process.tree import ProcessTree, end_leftovers
from tests.support.needs import need

ENV = {"PATH": os.defpath}
ROOT = Path(__file__).parents[3]
ESCAPES = {
    "own session": "setsid sh -c 'echo $$; exec sleep 300' & wait",
    "double fork": "(setsid sh -c 'echo $$; exec sleep 300' &); sleep 300",
    "no environment": "(env -i setsid sh -c 'echo $$; exec sleep 300' &); sleep 300",
    "ignores SIGTERM": "trap '' TERM; (setsid sh -c 'echo $$; exec sleep 300' &); sleep 300",
}


@pytest.fixture
def tree():
    tree = ProcessTree()
    yield tree
    tree.end()


def shell(tree, script):
    need("setsid" not in script or sys.platform == "linux", "Linux")
    return tree.spawn(["sh", "-c", script], cwd=Path("/"), env=ENV, stdout=subprocess.PIPE)


def printed_process(process):
    return psutil.Process(int(process.stdout.readline()))


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def ends(process):
    deadline = time.monotonic() + 20
    while alive(process) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not alive(process)


@pytest.mark.parametrize(
    ("script", "code"), [("true", 0), ("exit 7", 7), ("kill -9 $$", -9), ("kill $$", -15)]
)
def test_the_exit_code_is_the_commands(tree, script, code):
    assert shell(tree, script).wait() == code


def test_the_command_gets_its_streams_and_exactly_its_environment(tree, tmp_path):
    cat = tree.spawn(["cat"], cwd=tmp_path, env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    env = tree.spawn(["env"], cwd=tmp_path, env={"A": "é"}, stdout=subprocess.PIPE)

    assert cat.communicate(b"hello")[0] == b"hello"
    given, tag = env.communicate()[0].decode().splitlines()
    assert given == "A=é"
    assert tag.startswith(f"DAWNRUN_PROCESS_MARK={tree.tag}/")


def test_a_program_missing_from_the_given_path_is_not_found(tree, tmp_path):
    with pytest.raises(FileNotFoundError, match="cat"):
        tree.spawn(["cat"], cwd=tmp_path, env={"PATH": str(tmp_path)})


@pytest.mark.parametrize("escape", ESCAPES)
def test_ending_reaches_a_child_that_detached_itself(tree, escape):
    child = printed_process(shell(tree, ESCAPES[escape]))

    tree.end()

    assert not alive(child)


@pytest.mark.parametrize("escape", ["own session", "double fork", "ignores SIGTERM"])
def test_where_orphans_cannot_be_adopted_their_tag_finds_them(tree, escape, monkeypatch):
    monkeypatch.setattr(processes, "ADOPTS_ORPHANS", False)
    child = printed_process(shell(tree, ESCAPES[escape]))

    tree.end()

    assert not alive(child)


def test_a_command_gets_sigterm_before_sigkill(tree):
    process = shell(tree, "trap 'exit 3' TERM; echo $$; while :; do sleep 0.05; done")
    printed_process(process)

    tree.end()

    assert process.returncode == 3


def test_ending_one_spawn_spares_the_others_and_the_tree_stays_usable(tree):
    first, second = (shell(tree, "echo $$; exec sleep 300") for _ in range(2))
    ended, spared = printed_process(first), printed_process(second)

    tree.end(first)
    assert (alive(ended), alive(spared)) == (False, True)

    with ThreadPoolExecutor() as pool:
        assert not any(pool.map(lambda _: tree.end() or alive(spared), range(4)))
    assert shell(tree, "exit 5").wait() == 5


def test_a_command_outlives_the_thread_that_spawned_it(tree):
    with ThreadPoolExecutor() as pool:
        process = pool.submit(shell, tree, "sleep 0.2; exit 4").result()

    assert process.wait() == 4


def test_killing_the_popen_takes_the_descendants_too(tree):
    process = shell(tree, ESCAPES["no environment"])
    child = printed_process(process)

    process.kill()
    process.wait()

    assert not alive(child)


def test_nothing_survives_a_killed_server():
    need(sys.platform == "linux", "Linux")
    script = (
        "import sys; from app.system.process.tree import ProcessTree;"
        "ProcessTree().spawn(['sh', '-c', sys.argv[1]], cwd='/', env={}, stdout=None).wait()"
    )
    argv = [sys.executable, "-c", script, ESCAPES["no environment"]]
    with subprocess.Popen(argv, cwd=ROOT, env=ENV, stdout=subprocess.PIPE) as server:
        child = printed_process(server)
        server.kill()

    assert ends(child)


@pytest.mark.parametrize("end", [ProcessTree.end, lambda tree: end_leftovers([tree.tag])])
def test_what_outlived_its_keeper_is_found_by_its_tag_and_nothing_else_is(tree, end):
    other = ProcessTree(tree.tag + "0")
    bystander = printed_process(shell(other, "echo $$; exec sleep 300"))
    process = shell(tree, "env -i sh -c 'echo $$; exec sleep 300' & wait")
    child = printed_process(process)
    os.kill(process.pid, signal.SIGKILL)
    process.wait()

    end(tree)

    assert (alive(child), alive(bystander)) == (False, True)
    other.end()
