import asyncio
import os
import re

import pytest

from app.agents.builtin.toolbox import OUTPUT_CHARACTERS, CallFailed
from app.agents.builtin.workspace_tools import WorkspaceTools, run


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
    assert tools.write_file("link", "new").diff[0] is None


def test_an_edit_leaves_every_other_byte_alone(tools):
    (tools.cwd / "a").write_bytes(b"caf\xe9\r\nold\r\n")

    do(tools.edit_file("a", "old", "new"))

    assert (tools.cwd / "a").read_bytes() == b"caf\xe9\r\nnew\r\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx", b"a\r\nx\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb\r\n", "x\r\ny\n", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\nb\r\nc\r\nd\n", "a\nb\nc\n", "a\nx\nc\n", b"a\nx\r\nc\r\nd\n"),
        (b"a\rb\n", "a\rb", "a\rx", b"a\rx\n"),
        (b"a", "a", "x\r\ny\n", b"x\r\ny\n"),
    ],
)
def test_an_edit_matches_and_keeps_the_files_line_ends(tools, before, old, new, after):
    (tools.cwd / "a").write_bytes(before)

    do(tools.edit_file("a", old, new))

    assert (tools.cwd / "a").read_bytes() == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\n", b"a\r\nx\r\nb\r\n"),
        (b"a\rb\r", b"a\rx\rb\r"),
        (b"a\r\nb\nc\r\n", b"a\r\nx\r\nb\n"),
        (b"\xef\xbb\xbfa\r\n", b"\xef\xbb\xbfa\r\nx\r\nb\r\n"),
        (b"", b"a\nx\nb\n"),
    ],
)
def test_a_rewritten_file_keeps_its_line_ends_and_byte_order_mark(tools, before, after):
    (tools.cwd / "a").write_bytes(before)

    do(tools.write_file("a", "a\nx\nb\n"))

    assert (tools.cwd / "a").read_bytes() == after


def test_a_new_file_has_the_line_ends_that_it_was_given(tools):
    do(tools.write_file("a.bat", "a\r\nb\r\n"))

    assert (tools.cwd / "a.bat").read_bytes() == b"a\r\nb\r\n"


@pytest.mark.parametrize(("old", "count"), [("x", 2), ("y", 0)])
def test_an_edit_must_match_exactly_once(tools, old, count):
    (tools.cwd / "a").write_text("x x")

    with pytest.raises(CallFailed, match=f"occurs {count} times"):
        do(tools.edit_file("a", old, "z"))

    assert (tools.cwd / "a").read_text() == "x x"


def test_a_long_file_is_read_in_pieces_with_nothing_lost(tools):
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
        asyncio.run(run(["sleep", "3000"], tools.cwd, tools.environment, seconds=0.1))


def test_a_search_does_not_run_the_workspaces_own_grep(tmp_path):
    (tmp_path / "grep").write_text("#!/bin/sh\nexit 9\n")
    (tmp_path / "grep").chmod(0o755)
    tools = WorkspaceTools(tmp_path, {"PATH": f"{tmp_path}:/usr/bin:/bin"})

    assert do(tools.search("exit")) == "./grep:2:exit 9\n"
