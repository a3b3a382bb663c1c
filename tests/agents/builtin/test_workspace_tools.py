import asyncio
import os
import re

import pytest

from app.agents.builtin import commands
from app.agents.builtin.calls import OUTPUT_CHARACTERS, CallFailed
from app.agents.builtin.workspace_tools import WorkspaceTools


@pytest.fixture
def tools(launch):
    return WorkspaceTools(launch.cwd, launch.environment)


def do(call):
    return asyncio.run(call.perform())


def test_what_is_written_can_be_listed_found_and_read(tools):
    do(tools.write_file("src/a.py", "one\n-två\n"))

    assert do(tools.list_files()) == "src/"
    assert do(tools.search("-tv|three", "src")) == "src/a.py:2:-två\n"
    assert do(tools.search("three")) == "Nothing matches."
    assert do(tools.read_file("src/a.py", start_line=2)) == "-två\n"


def test_nothing_outside_is_read_by_a_search_or_for_a_diff(tools, tmp_path):
    (tmp_path / "private").write_text("secret")
    (tools.cwd / "link").symlink_to(tmp_path / "private")

    assert do(tools.search("secret")) == "Nothing matches."
    assert tools.write_file("link", "new").diff.old_text is None


def test_an_edit_leaves_every_other_byte_alone(tools):
    (tools.cwd / "a").write_bytes(b"caf\xe9\r\nold\r\n")

    do(tools.edit_file("a", "old", "new"))

    assert (tools.cwd / "a").read_bytes() == b"caf\xe9\r\nnew\r\n"


@pytest.mark.parametrize(("old", "count"), [("x", 2), ("y", 0)])
def test_an_edit_must_match_exactly_once(tools, old, count):
    (tools.cwd / "a").write_text("x x")

    with pytest.raises(CallFailed, match=f"occurs {count} times"):
        do(tools.edit_file("a", old, "z"))

    assert (tools.cwd / "a").read_text() == "x x"


def test_a_long_file_comes_in_pieces_that_add_up_to_it(tools):
    whole = "".join(f"line {number}\n" for number in range(5000)) + "x" * 70_000
    (tools.cwd / "long").write_text(whole)

    text = do(tools.read_file("long"))
    while more := re.search(r"\[There is more: go on from start_line=(\d+)\]$", text):
        piece = do(tools.read_file("long", int(more[1])))
        assert len(piece) <= OUTPUT_CHARACTERS
        text = text[: more.start()] + piece

    assert text == whole


def test_a_pipe_is_not_opened(tools):
    os.mkfifo(tools.cwd / "pipe")

    with pytest.raises(CallFailed, match="no file"):
        do(tools.read_file("pipe"))


def test_a_flood_of_output_keeps_its_start_and_its_end(tools):
    output = do(tools.run_command("seq 1 500000"))

    assert len(output) <= OUTPUT_CHARACTERS
    assert re.fullmatch(r"1\n2\n.*characters cut.*\n500000\n", output, re.DOTALL)


def test_a_command_is_not_held_up_by_what_it_leaves_in_the_background(tools):
    assert do(tools.run_command("sleep 3000 & echo started")) == "started\n"


def test_a_command_is_stopped_at_its_time_limit(tools):
    with pytest.raises(CallFailed, match="Stopped at the limit"):
        asyncio.run(commands.run(["sleep", "3000"], tools.cwd, tools.environment, seconds=0.1))
