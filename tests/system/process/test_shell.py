import os
from threading import Event

import psutil
import pytest

from app.core.problems import Invalid
from app.core.text.formatting import OUTPUT_CHARACTERS
from app.system.process.tree import ProcessTree
from app.system.sandbox.availability import sandbox_status
from app.system.shell import ShellResult, in_shell, run_program
from tests.support.needs import need


@pytest.fixture
def run(tmp_path):
    def run(command, **changes):
        usual = {"sandbox": None, "processes": ProcessTree(), "halt": Event(), "on_output": len}
        return run_program(
            in_shell(command), cwd=tmp_path, environment={"PATH": os.defpath}, **usual | changes
        )

    return run


def test_both_streams_arrive_merged_and_bad_bytes_are_replaced(run):
    heard = []

    result = run(r"printf 'a\303'; sleep 0.1; printf '\251\377' >&2; exit 3", on_output=heard.append)

    assert result == ShellResult(3, "aé\ufffd")
    assert "".join(heard) == result.output


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_command_of_the_greatest_length_runs(run, sandbox, tmp_path, sandboxed):
    need(not sandboxed or sandbox_status().enforced, "a sandbox")
    text, wall = "🌅" * 19_950, sandbox(writable=(tmp_path,)) if sandboxed else None

    assert run(f"printf %s '{text}' | wc -c; echo $#", sandbox=wall).output.split() == ["79800", "0"]


def test_a_background_child_neither_delays_the_result_nor_survives(run):
    result = run("sleep 300 & echo $!")

    assert result.exit_code == 0
    assert not psutil.pid_exists(int(result.output))


@pytest.mark.parametrize("command", ["trap '' TERM; yes", "echo y; exec >&- 2>&-; sleep 300"])
def test_halt_ends_a_command_that_would_never_finish(run, command):
    halt = Event()

    result = run(command, halt=halt, on_output=lambda _: halt.set())

    assert result.exit_code < 0
    assert result.output.startswith("y\n")


def test_a_command_that_closes_its_output_still_finishes(run):
    assert run("exec >&- 2>&-; sleep 0.3; exit 6").exit_code == 6


def test_long_output_keeps_its_start_and_its_end(run):
    output = run("echo first; yes é | head -n 1000000; echo last").output

    assert output.startswith("first\né\n")
    assert output.endswith("é\nlast\n")
    assert "characters cut" in output
    assert OUTPUT_CHARACTERS < len(output) < OUTPUT_CHARACTERS + 100


def test_an_agent_in_the_same_tree_is_left_alone(run, tmp_path):
    tree = ProcessTree()
    agent = tree.spawn(["sleep", "300"], cwd=tmp_path, env={})

    run("true", processes=tree)

    assert agent.poll() is None
    tree.end()


def test_a_nul_character_is_refused(run):
    with pytest.raises(Invalid, match="NUL"):
        run("echo \0")
