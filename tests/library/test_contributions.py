import os

import pytest

from app.core.mcp_servers import HttpServer
from app.library.contributions import contributions_of
from tests.support.plugins import SKILL_NAME, make_plugin, write


def contributions_with(tmp_path, server, **environment):
    copy = make_plugin(tmp_path / "copy", servers={"extra": server})
    return contributions_of(copy, data=tmp_path / "data", environment={"PATH": os.defpath, **environment})


def test_placeholders_are_expanded_once(tmp_path):
    args = ["${CLAUDE_PLUGIN_ROOT}", "${PLUGIN_DATA}/x", "${A}", "${env:A}", "${B:-b}", "${A:-b}", "$A", 80]

    contributions = contributions_with(
        tmp_path, {"command": "sh", "args": args, "env": {"KEY": "${A}"}}, A="${B}"
    )

    server, copy = contributions.mcp_servers[1], str(tmp_path / "copy")
    assert server.args == (copy, f"{tmp_path}/data/x", "${B}", "${B}", "b", "${B}", "$A", "80")
    assert (server.env["KEY"], server.env["PLUGIN_ROOT"], server.cwd) == ("${B}", copy, copy)
    assert server.command.endswith("/bin/sh") and (tmp_path / "data").is_dir()
    assert [skill.path for skill in contributions.skills] == [f"{copy}/skills/{SKILL_NAME}/SKILL.md"]
    assert contributions.notes == ()


def test_a_credential_from_the_environment_reaches_a_remote_server(tmp_path):
    server = {"type": "sse", "url": "http://127.0.0.1/${P:-mcp}", "headers": {"Authorization": "Bearer ${T}"}}

    assert contributions_with(tmp_path, server, T="t").mcp_servers[1] == HttpServer(
        "extra", "http://127.0.0.1/mcp", "sse", {"Authorization": "Bearer t"}
    )


def test_a_relative_command_is_found_in_the_plugin(tmp_path):
    program = write(tmp_path / "copy" / "bin" / "serve", "#!/bin/sh\n")
    program.chmod(0o755)

    assert contributions_with(tmp_path, {"command": "./bin/serve"}).mcp_servers[1].command == str(program)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "sh", "env": {"KEY": "${TOKEN}"}}, "needs the variable TOKEN"),
        ({"url": "http://127.0.0.1/", "headers": {"Key": "${input:key}"}}, "can't ask"),
        ({"command": "no-such-program"}, "missing"),
        ({"command": "${PLUGIN_ROOT}/../tool"}, "leads outside"),
        ({"command": "sh", "cwd": ".."}, "not a folder of the plugin"),
        ({"type": "stdio"}, "Give it a command"),
    ],
)
def test_a_server_that_cannot_work_is_left_out_with_a_note(tmp_path, server, cause):
    contributions = contributions_with(tmp_path, server)

    assert [server.name for server in contributions.mcp_servers] == ["almanac"]
    (note,) = contributions.notes
    assert "'extra'" in note and cause in note
