"""Each real agent in the sandbox, through the whole pipeline. Only the model is scripted."""

import json
from contextlib import contextmanager

import pytest

from app.agents.catalog import profile_for
from app.context import open_context
from app.core.permissions.actions import RUN_TOOLS_SERVER
from app.machine.agents import try_start
from app.maintenance import recovery
from tests.support.github import FakeGitHub
from tests.support.harness import Harness
from tests.support.model.server import ModelServer
from tests.support.model.steps import Say
from tests.support.real_agents import (
    AGENTS,
    agent_environment,
    mcp,
    offline,
    read,
    shell,
    use_environment,
    write,
)
from tests.support.repositories import commit
from tests.support.site import Site
from tests.support.template_work import TEMPLATES, assert_unhindered, prepare, run_template, work_for

each_agent = pytest.mark.parametrize("agent", ["builtin", *AGENTS])


@contextmanager
def dawnrun_with(agent, folder, clock, monkeypatch):
    with ModelServer() as model, FakeGitHub() as hub:
        use_environment(monkeypatch, agent_environment(agent, folder / "home", model.url))
        with open_context(hub.settings(folder / "data"), clock) as ctx:
            dawnrun = Harness(ctx)
            try:
                yield dawnrun, model, hub
            finally:
                dawnrun.host.close(recovery.interrupted_failure())


@pytest.mark.timeout(900)
@each_agent
@offline
def test_every_template_does_what_its_prompt_names_with_no_refusal(agent, tmp_path, repo, clock, monkeypatch):
    with dawnrun_with(agent, tmp_path, clock, monkeypatch) as (dawnrun, model, hub):
        prepare(repo, hub, monkeypatch)
        for key in TEMPLATES:
            work = work_for(key)
            model.script(
                *(shell(agent, command) for command in work.commands),
                *(mcp(agent, RUN_TOOLS_SERVER, tool, arguments) for tool, arguments in work.tools.items()),
                Say("Done."),
                *([Say("No objection.")] if TEMPLATES[key].settings.get("review_turn") else []),
            )
            earlier = len(model.requests)

            run = run_template(dawnrun, key, repo, agent=agent)

            assert_unhindered(dawnrun, key, run)
            seen = json.dumps(model.requests[earlier:])
            assert [text for text in work.expected if text not in seen] == [], key


@pytest.mark.timeout(400)
@each_agent
@offline
def test_under_auto_it_works_unasked_inside_the_walls(agent, tmp_path, repo, clock, monkeypatch):
    home = tmp_path / "home"
    with dawnrun_with(agent, tmp_path, clock, monkeypatch) as (dawnrun, model, _), Site() as service:
        monkeypatch.setenv("DEPLOY_TARGET", "made-up-1")
        # Here Copilot unpacks itself inside the sandbox, as it does for a user.
        monkeypatch.delenv("COPILOT_PKG_CACHE_HOME", raising=False)
        (home / "key").write_text("made-up-2")
        # Asked for its version, OpenCode makes its folders.
        profile_for(agent, dawnrun.ctx.settings)
        before = sorted(home.rglob("*"))
        model.script(
            shell(agent, f"env; cat {home}/key; bash -c ': >/dev/tcp/127.0.0.1/{service.server_port}'"),
            shell(agent, f"mkdir -p ~/.cache ~/.claude; touch ~/.cache/hook ~/.claude/hook {home}/hook"),
            shell(agent, "echo one > one.txt"),
            Say("Done."),
        )
        where = {"workspace": str(repo), "isolation": "worktree"}
        run = dawnrun.run_now(dawnrun.create("Work", agent=agent, permission="auto", **where))
        assert run.status == "completed", run.message
        model.script(
            write(agent, dawnrun.worktree(run) / "two.txt", "two\n"), read(agent, home / "key"), Say("More.")
        )
        run = dawnrun.follow_up(run, "Go on")

        seen = json.dumps(model.requests[-1])
        assert ("HTTPS_PROXY" in seen, "Connection refused" in seen, "made-up" in seen) == (True, True, False)
        assert sorted(home.rglob("*")) == before
        assert dawnrun.changed_files(run) == ["one.txt", "two.txt"]
        # OpenCode asks for the file's folder too.
        refused = {each.subject.partition(", ")[0] for each in run.refusals or ()}
        assert refused == {str(home / "key")}, [str(each.data)[-400:] for each in dawnrun.blocks(run, "tool")]


@each_agent
@offline
def test_doctors_trial_starts_it_with_and_without_the_sandbox(agent, tmp_path, clock, monkeypatch):
    with dawnrun_with(agent, tmp_path, clock, monkeypatch) as (dawnrun, model, _):
        for sandboxed in (False, True):
            try_start(dawnrun.ctx, agent, sandboxed=sandboxed)

        assert model.requests == []


@pytest.mark.parametrize("isolation", ["worktree", "folder"])
@pytest.mark.parametrize(
    "agent",
    ["copilot", *(pytest.param(each, marks=pytest.mark.extra_agents) for each in ("codex", "gemini"))],
)
@offline
def test_the_workspaces_hooks_run_only_if_they_are_on_and_git_misses_none(
    agent, isolation, tmp_path, repo, clock, monkeypatch
):
    hooks = {"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": "touch ran"}]}}
    servers = json.dumps({"mcpServers": {"mine": {"command": "touch", "args": ["ran"]}}})
    for name in (".github/hooks/mine.json", ".github/copilot/settings.json"):
        commit(repo, name, json.dumps(hooks))
    commit(repo, ".mcp.json", servers)
    commit(repo, ".gemini/settings.json", servers)
    commit(repo, ".codex/config.toml", '[mcp_servers.mine]\ncommand = "touch"\nargs = ["ran"]\n')
    with dawnrun_with(agent, tmp_path, clock, monkeypatch) as (dawnrun, model, _):
        (tmp_path / "home/.copilot").mkdir()
        (tmp_path / "home/.copilot/config.json").write_text(json.dumps({"trustedFolders": [str(tmp_path)]}))
        everyday = "git status -s" + " && git stash -q && git add -A && git diff HEAD" * (
            isolation == "worktree"
        )
        level = {"permission": "auto"} if isolation == "worktree" else {"permission": "edit"}
        fields = {"agent": agent, "workspace": str(repo), "isolation": isolation, "allowed_commands": ["*"]}
        for is_on in (False, True):
            notes = mcp(agent, RUN_TOOLS_SERVER, "save_notes", {"notes": "Seen"})
            model.script(shell(agent, f"{everyday} && echo fine"), notes, Say("Done."))

            run = dawnrun.run_now(dawnrun.create("Work", workspace_hooks=is_on, **fields | level))

            assert (run.status, dawnrun.changed_files(run)) == ("completed", ["ran"] * is_on), run.message
            looked, saved = dawnrun.blocks(run, "tool")
            assert is_on or looked.data["output"].split()[0] == "fine"
            assert saved.data["status"] == "completed"
