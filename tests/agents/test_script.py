import sys

import psutil
import pytest

from app.agents.script import run_script
from app.core.limits import KIB, PROMPT_CHARACTERS
from app.core.runs.statuses import Reason, RunFailed
from app.system.sandbox.availability import sandbox_status
from tests.support.needs import need
from tests.support.watcher import Watcher, launch_in, sandboxed


@pytest.fixture
def run(tmp_path):
    def run(prompt, watcher=None, **launch):
        return run_script(prompt, launch_in(tmp_path, **launch), watcher or Watcher())

    return run


def test_both_streams_are_reported_in_order_and_are_the_answer(run):
    watcher = Watcher()

    assert run("echo one; echo två >&2; cat; ls", watcher) == "one\ntvå\n"
    assert watcher.text("output") == "one\ntvå\n"


def test_the_longest_prompt_runs(run):
    assert run("\necho ran".rjust(PROMPT_CHARACTERS, "#")) == "ran\n"


def test_a_non_zero_exit_fails_with_the_code_and_the_last_line(run):
    with pytest.raises(RunFailed, match=r"exited with code 3.*it broke") as caught:
        run("echo fine; echo it broke; exit 3")

    assert caught.value.reason is Reason.AGENT_ERROR


def test_a_long_output_is_all_reported_and_the_answer_keeps_its_ends(run):
    answer = run("echo first; yes | head -c 3000000; echo last", watcher := Watcher())

    assert (answer[:6], answer[-5:], "characters cut" in answer) == ("first\n", "last\n", True)
    assert len(answer) < 129 * KIB
    assert len(watcher.text("output")) == 3_000_011


def test_a_background_child_that_holds_the_pipe_is_ended_when_the_script_exits(run):
    assert not psutil.pid_exists(int(run("sleep 600 & echo $!")))


def test_a_halt_ends_a_script_that_prints_without_end(run, tmp_path):
    assert run("trap '' TERM; echo $$ > pid; yes", Watcher(halts_at=lambda report: True)) == ""
    assert not psutil.pid_exists(int((tmp_path / "workspace/pid").read_text()))


def test_a_script_cannot_write_where_the_sandbox_forbids_it(run, tmp_path):
    need(sandbox_status().enforced, "a sandbox")

    with (
        sandboxed(launch_in(tmp_path), read_only=(tmp_path / "workspace",)) as launch,
        pytest.raises(RunFailed, match="Read-only file system"),
    ):
        run("touch made", sandbox=launch.sandbox)

    assert not (tmp_path / "workspace/made").exists()


BASH_ONLY = "if [[ 7 -gt 3 ]]; then\n  echo bash\nfi\n"


@pytest.mark.parametrize(
    ("prompt", "output"),
    [
        (f"#!/bin/bash\n{BASH_ONLY}", "bash\n"),
        (f"#! /usr/bin/env bash\n{BASH_ONLY}", "bash\n"),
        (f"\ufeff\n  \n#!/usr/bin/env bash\n{BASH_ONLY}", "bash\n"),
        (f"\n#!/usr/bin/env bash\n{BASH_ONLY}".replace("\n", "\r\n"), "bash\n"),
        ("#!/usr/bin/env bash -e -u\n[[ $- == *e*u* ]] && echo strict", "strict\n"),
        ("#!/usr/bin/env -S WORD='two words' bash\necho $WORD", "two words\n"),
        (f"#!{sys.executable} -O\nprint(__debug__)", "False\n"),
        ("#!\necho sh", "sh\n"),
        ("echo sh\n#!/bin/false", "sh\n"),
    ],
)
def test_the_interpreter_on_the_first_line_runs_the_script(run, prompt, output):
    assert run(prompt) == output


def test_the_script_is_never_executed_itself_so_temporary_space_may_be_noexec(run):
    assert run('#!/bin/bash\n[[ -x $0 ]] || echo "not executable"') == "not executable\n"


@pytest.mark.parametrize("line", ["#!tools/show", "#!/usr/bin/env show"])
def test_an_interpreter_is_found_from_the_workspace_and_on_the_runs_path(run, tmp_path, line):
    tools = tmp_path / "workspace/tools"
    tools.mkdir(parents=True)
    (tools / "show").write_text('#!/bin/sh\necho "shown"')
    (tools / "show").chmod(0o755)

    assert run(f"{line}\n", environment={"PATH": "tools"}) == "shown\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("#!/opt/nowhere/ruby", "`/opt/nowhere/ruby`, which is missing"),
        ("#!/usr/bin/env -S nowhere --fast", "`nowhere`, which is not on PATH"),
        ("#!/usr/bin/env A=1 nowhere", "code 127.*nowhere"),
        ("#!/bin/sh -c 'open", "no closing quotation"),
    ],
)
def test_an_interpreter_that_cannot_be_started_is_named(run, line, cause):
    with pytest.raises(RunFailed, match=cause):
        run(f"{line}\necho ran")
