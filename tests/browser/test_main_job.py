"""A new user saves an automation and gets a real agent's answer, by Run now and on a schedule."""

import re

import pytest
from playwright.sync_api import expect

from app.context import open_context
from app.store.signals import AUTOMATIONS
from app.system.settings import Settings
from tests.support.browser import card, chromium, create_and_arrive, dashboard, fill_dialog
from tests.support.model.server import ModelServer
from tests.support.model.steps import Say
from tests.support.real_agents import agent_environment, offline, shell, use_environment
from tests.support.repositories import commit
from tests.support.servers import TOKEN, serving
from tests.support.waiting import eventually

PROMPT = "Summarise the last day's commits"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("agent", ["builtin", "copilot", "claude"])
@offline
def test_a_real_agent_runs_what_was_saved_in_the_browser(agent, tmp_path, repo, clock, monkeypatch):
    commit(repo, "prune.py", message="Prune the orchard")
    steps = [
        shell(agent, "git log --oneline"),
        Say("**One** commit."),
        shell(agent, "git status"),
        Say("No more."),
    ]
    with ModelServer(steps) as model, chromium() as browser:
        use_environment(monkeypatch, agent_environment(agent, tmp_path / "home", model.url))
        settings = Settings(home=tmp_path / "data", token=TOKEN)
        with open_context(settings, clock) as ctx, serving(ctx) as api, dashboard(browser, api) as page:
            page.get_by_role("link", name="Create Manually").click()
            fill_dialog(page, prompt=PROMPT, workspace=repo, agent=agent, trigger="hourly", minute=1)
            create_and_arrive(page)

            card(page, PROMPT).get_by_role("button", name="Run now").click()
            expect(page.locator(".markdown strong")).to_have_text("One", timeout=120_000)
            expect(page.locator("#outcome")).to_have_text("Completed")
            page.locator(".tool summary", has_text="git log --oneline").click()
            expect(page.locator(".tool pre", has_text="Prune the orchard")).to_be_visible()

            page.get_by_role("link", name="History", exact=True).click()
            for _ in range(4):
                clock.stay_awake(seconds=15)
                ctx.db.signals.send({AUTOMATIONS})
                eventually(lambda: ctx.heartbeat.last_beat == clock.awake())
            scheduled = re.compile(r"Completed · scheduled\s+No more\.")
            expect(page.locator(".run").first).to_contain_text(scheduled, timeout=120_000)
