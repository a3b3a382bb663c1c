"""The command that Continue in a Terminal gives takes up the conversation that a run had."""

import os
import subprocess

import pytest

from app.agents.catalog import resume_command
from tests.real_agents.test_runs import bench_for
from tests.support.model.steps import Say
from tests.support.real_agents import CI_AGENTS, offline
from tests.support.watcher import Watcher


@pytest.mark.parametrize("agent", CI_AGENTS)
@offline
def test_the_agents_own_program_knows_what_was_said_in_the_run(agent, tmp_path):
    with bench_for(agent, tmp_path) as bench:
        bench.model.script(Say("Noted."), Say("A gnomon."))
        # The command is offered only where the sandbox is off.
        with bench.open(Watcher(), sandbox=None, environment=dict(os.environ)) as conversation:
            conversation.send("Remember the word gnomon-42.")
        command = resume_command(agent, bench.settings, conversation.session_id)

        # Both take one prompt with -p, in place of the keyboard.
        done = subprocess.run(
            [*command, "-p", "Which word?"],
            cwd=bench.launch.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

        assert "A gnomon." in done.stdout, done.stderr
        assert bench.model_saw("gnomon-42") and bench.model_saw("Which word?")
