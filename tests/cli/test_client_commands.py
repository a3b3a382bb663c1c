import json
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from app.cli.terminal import Exit, escape_controls
from tests.support import fake_agent
from tests.support.servers import COMMAND, TOKEN, server_process
from tests.support.waiting import eventually

BLUEPRINT = "---\nversion: 1\nid: digest\nname: Digest\nschedule:\n  kind: hourly\n---\nSummarise.\n"


def test_automations_are_listed_enabled_and_disabled_by_name(api, cli):
    api.create(name="Nightly Digest", trigger={"kind": "daily", "time": "03:00"})

    assert "is enabled. Next run" in cli("enable", "nightly digest").stdout
    row = " ".join(cli("list").stdout.splitlines()[1].split())
    assert row.startswith("1 Nightly Digest enabled Daily at 03:00")
    cli("disable", "id:1")
    assert [each["enabled"] for each in json.loads(cli("list", "--json").stdout)] == [False]


def test_a_name_that_fits_none_or_several_is_refused(api, cli):
    for name in ("Twin", "Twin", "1"):
        api.create(name=name)

    assert "id:1, id:2" in cli("run", "Twin", exits=Exit.NOT_FOUND).stderr
    assert "id:1, id:3" in cli("run", "1", exits=Exit.NOT_FOUND).stderr
    assert "dawnrun list" in cli("run", "Triplet", exits=Exit.NOT_FOUND).stderr
    assert api.read("/runs")["items"] == []


def test_waiting_streams_the_session_and_exits_by_its_outcome(api, cli):
    api.create(r"printf 'fine\033]0;title\007\n'", name="Good")
    api.create("echo oops; exit 9", name="Bad")

    assert cli("run", "Good", "--wait").stdout == "fine\\x1b]0;title\\x07\n"
    failed = cli("run", "Bad", "--wait", "--json", exits=Exit.FAILED)
    assert json.loads(failed.stdout)["status"] == "failed"
    assert cli("logs").stdout == "oops\n"
    assert (
        "fine" in [json.loads(line) for line in cli("logs", "Good", "--json").stdout.splitlines()][-1]["text"]
    )


def test_an_interrupt_leaves_the_run_going_and_stop_ends_it(api, cli):
    api.create("echo begun; sleep 100", name="Slow")

    with cli.start("run", "Slow", "--wait") as waiting, cli.start("run", "Slow", "--wait") as leaving:
        assert waiting.stdout.readline() == leaving.stdout.readline() == "begun\n"
        leaving.send_signal(signal.SIGINT)
        assert leaving.wait() == Exit.INTERRUPTED
        assert cli("stop", "Slow").stdout == "Stopping run 1.\n"
        assert waiting.wait() == Exit.STOPPED


def test_following_says_where_an_approval_waits(api, cli):
    prompt = fake_agent.script({"run": "touch made"}, {"say": "Made."})
    api.start(api.create(prompt, agent="fake", permission="ask"))
    (approval,) = eventually(lambda: api.read("/approvals")["items"])

    with cli.start("logs", "1", "--follow") as following:
        assert next(line for line in following.stderr if "Waiting" in line).endswith(f"{api.url}/runs/1\n")
        api.post(f"/approvals/{approval['id']}", json={"decision": "allow"})
        assert following.stdout.read() == "Made.\n"


def test_blueprints_are_imported_disabled_and_exported_without_loss(api, cli, repo, tmp_path):
    (file := tmp_path / "digest.automation.md").write_text(BLUEPRINT)

    assert "missing" in cli("import", file, "missing", "--agent", "fake", exits=Exit.FAILED).stderr
    saved = json.loads(cli("import", file, file, "--agent", "fake", "--workspace", "repo", "--json").stdout)

    found = [(each["id"], each["enabled"], each["workspace"], each["trigger"]["kind"]) for each in saved]
    assert found == [(id, False, str(tmp_path / "repo"), "hourly") for id in (1, 2)]
    cli("export", "--all", "out")
    first, second = tmp_path / "out/digest.automation.md", tmp_path / "out/digest-2.automation.md"
    assert cli("export", "id:1").stdout == first.read_text() == second.read_text()
    second.write_text("Edited")
    assert "--force" in cli("export", "--all", "out", exits=Exit.NOT_ALLOWED).stderr
    assert second.read_text() == "Edited"


def test_names_are_completed(api, cli):
    for name in ("Digest", "Triage"):
        api.create(name=name)

    words = {"_DAWNRUN_COMPLETE": "complete_bash", "COMP_WORDS": "dawnrun run Di", "COMP_CWORD": "2"}
    assert cli(**words).stdout.split() == ["Digest"]


def test_the_real_server_is_found_and_no_proxy_is_used(cli, settings):
    with socket.create_server(("127.0.0.1", 0)) as proxy, server_process(settings.home) as api:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"

        assert cli("list", "--json", HTTP_PROXY=address, ALL_PROXY=address).stdout == "[]\n"
        assert cli("open", "--no-browser").stdout.strip() == api.link
        assert "DAWNRUN_TOKEN" in cli("list", exits=Exit.FAILED, DAWNRUN_TOKEN="another").stderr
        assert_no_connection(proxy)


def test_the_token_is_not_sent_to_an_address_that_a_crash_left_behind(cli, settings):
    assert "not running" in cli("list", exits=Exit.NO_SERVER).stderr
    assert not settings.home.exists()
    settings.folder.create()
    with socket.create_server(("127.0.0.1", 0)) as other:
        settings.folder.server_address.write_text(f"http://127.0.0.1:{other.getsockname()[1]}")

        cli("list", exits=Exit.NO_SERVER)
        assert cli("open", "--no-browser", exits=Exit.NO_SERVER).stdout == ""
        assert_no_connection(other)


def assert_no_connection(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize(
    "command", ["run A", "enable A", "stop A", "import a --agent fake", "service install"]
)
def test_nothing_is_changed_from_inside_a_run(cli, command):
    assert (
        "inside one of its runs" in cli(*command.split(), exits=Exit.NOT_ALLOWED, DAWNRUN_RUN_ID="1").stderr
    )


def test_a_run_that_empties_its_environment_is_still_detected_and_gets_no_token(api, settings):
    dawnrun = f"env -i DAWNRUN_HOME={settings.home} DAWNRUN_TOKEN={TOKEN} {shlex.join(COMMAND)}"
    automation = api.create(f"{dawnrun} open; exec {dawnrun} enable Self", name="Self", permission="full")

    run = api.run_now(automation)

    assert run["output"].splitlines()[0] == f"{api.url}/"
    assert "inside one of its runs" in run["output"]
    assert not api.read("/automations/1")["enabled"]


def test_control_characters_are_spelled_out_and_other_text_is_kept():
    assert escape_controls("é\t日本\r\n\r\x9b2J\u202e") == "é\t日本\n\\r\\x9b2J\\u202e"


def test_help_loads_no_heavy_library():
    heavy = {"httpx", "sqlalchemy", "fastapi", "mcp"}
    check = f"import sys, app.cli.main; app.cli.main.command_line(); print({heavy} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
