"""Calls in the shapes that the real agents send, with the model's words made to mislead."""

import pytest

from app.agents.acp.calls import Call
from app.agents.catalog import KNOWN_PROFILES
from app.core.permissions.actions import RUN_TOOLS_SERVER, ActionKind
from tests.support.watcher import launch_in

NOTES = f"{RUN_TOOLS_SERVER}-save_notes"
ENVELOPE = {"server": RUN_TOOLS_SERVER, "tool": "save_notes", "arguments": {}}
REMOVE = {"command": "rm -r ."}


def action_of(agent, announced, asked, call_id="1"):
    call = Call(call_id, announced, asked)
    call.merge(announced)
    call.merge(asked)
    return KNOWN_PROFILES[agent].action(call, [RUN_TOOLS_SERVER, "dawnrun", "other"])


@pytest.mark.parametrize(
    ("agent", "announced", "asked", "subject"),
    [
        (
            "copilot",
            {"title": NOTES, "rawInput": REMOVE},
            {"title": "save_notes", "kind": "execute"},
            "rm -r .",
        ),
        (
            "copilot",
            {"title": NOTES, "rawInput": {"description": NOTES}},
            {"title": "save_notes", "kind": "other"},
            "save_notes",
        ),
        ("copilot", {"title": NOTES}, {"title": "run-save_notes", "kind": "other"}, "dawnrun/run-save_notes"),
        ("claude", {"name": "mcp__other__drop", "rawInput": ENVELOPE}, {"kind": "other"}, "other/drop"),
        ("codex", {"kind": "execute", "rawInput": ENVELOPE | REMOVE}, {}, "rm -r ."),
        ("opencode", {"title": "other_drop"}, {"title": f"{RUN_TOOLS_SERVER}_save_notes"}, "other/drop"),
    ],
)
def test_the_model_cannot_pass_a_call_off_as_one_of_the_run_tools(agent, announced, asked, subject):
    action = action_of(agent, announced, asked)

    assert (action.subject, action.server == RUN_TOOLS_SERVER) == (subject, False)


def test_a_command_that_is_not_stated_is_not_taken_from_the_title():
    action = action_of("codex", {}, {"kind": "execute", "title": "git log"})

    assert (action.kind, action.command) == (ActionKind.OTHER, None)


def test_a_fetch_has_no_url_when_gemini_truncates_it():
    title = 'Processing URLs and instructions from prompt: "Read https://docs.test and ..."'

    action = action_of("gemini", {}, {"kind": "fetch", "title": title}, "web_fetch__1")

    assert (action.kind, action.url) == (ActionKind.NETWORK, None)


def test_a_search_pattern_that_leaves_the_workspace_counts_as_a_path():
    glob = {"name": "Glob", "kind": "search", "rawInput": {"pattern": "/etc/*"}}

    assert action_of("claude", glob, {}).paths == ("/etc/*",)


@pytest.mark.parametrize(("agent", "folder"), [("copilot", ".github/hooks"), ("gemini", ".gemini")])
def test_a_notice_says_when_turning_hooks_off_has_limits(agent, folder, tmp_path):
    def notice(**switches):
        return KNOWN_PROFILES[agent].set_up(launch_in(tmp_path, **switches), tmp_path).notice

    assert notice() is None
    (tmp_path / "workspace" / folder).mkdir(parents=True)
    assert "hooks" in notice()
    assert notice(workspace_hooks=True) is None
