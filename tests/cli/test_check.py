import json
from pathlib import Path

import typer
from typer.testing import CliRunner

from app.cli.checking import check

CASES = Path(__file__).parents[1] / "cases" / "blueprints"


def run(*names, options=()):
    command = typer.Typer()
    command.command()(check)
    files = [str(CASES / f"{name}.automation.md") for name in names]
    return CliRunner().invoke(command, [*files, *options], catch_exceptions=False)


def test_every_file_gets_a_json_line_and_one_refusal_fails_the_command():
    result = run("version-2", "absent", "daily", options=["--json"])

    refused, absent, good = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert (refused["error"], absent["error"]) == ("unsupportedVersion", "unreadableFile")
    assert good == {
        "id": "stale-reviews",
        "name": "Stale reviews",
        "description": None,
        "prompt": "List the pull requests that have waited more than three days.",
        "trigger": {"kind": "daily", "time": "08:30"},
        "warnings": [],
    }


def test_a_warning_is_printed_and_does_not_fail_the_command():
    result = run("notepad-bom-crlf")

    assert result.exit_code == 0
    assert "warning: VS Code refuses a byte order mark" in result.stdout
