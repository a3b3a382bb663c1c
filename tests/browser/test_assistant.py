import os

import pytest
from playwright.sync_api import expect

from app.system.client import ASSISTANT_TOOLS_SERVER
from tests.support.browser import chromium, dashboard
from tests.support.model.server import ModelServer
from tests.support.model.steps import Call, Say
from tests.support.real_agents import AGENTS, agent_environment, mcp, offline
from tests.support.repositories import make_repository
from tests.support.servers import server_process

WISH = "Every day at 9, summarise this repository's commits; don't change files"
DIGEST = {
    "name": "Commit digest",
    "prompt": "Summarise the new commits.\n<b>Change no file.</b>",
    "trigger": {"kind": "daily", "time": "09:00"},
    "gate_command": "test -d .git",
}


def create_from_chat(agent, call, model, environment, folder):
    make_repository(repo := folder / "repo")
    model.script(call, Say("It is saved. Review it to switch it on."), Say("At nine."))
    with (
        server_process(folder / "data", environment=environment) as api,
        chromium() as browser,
        dashboard(browser, api) as page,
    ):
        page.goto("/chat")
        page.get_by_label("Message").fill(WISH)
        page.locator("#new-chat [name=agent]").select_option(agent)
        page.locator("#new-chat [name=workspace]").fill(str(repo))
        page.get_by_role("button", name="Send").click()

        card = page.get_by_role("region", name="Approval")
        expect(card).to_be_visible(timeout=90_000)
        for shown in (
            "Commit digest",
            DIGEST["prompt"],
            "Daily at 09:00",
            str(repo),
            "Read-only",
            "test -d .git",
        ):
            expect(card).to_contain_text(shown)
        assert card.inner_text().count("09:00") == 4
        assert api.read("/automations")["items"] == []
        card.get_by_role("button", name="Allow").click()

        expect(page.get_by_text("Review it to switch it on.")).to_be_visible()
        (saved,) = api.read("/automations")["items"]
        assert DIGEST.items() <= saved.items()
        assert (saved["agent"], saved["workspace"]) == (agent, str(repo))
        assert (saved["enabled"], saved["needs_review"]) == (False, True)

        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        page.get_by_label("Follow-up").fill("When?")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_text("At nine.")).to_be_visible(timeout=90_000)
        page.goto("/chat")
        page.get_by_role("link", name=WISH).click()
        page.get_by_role("link", name="Review Commit digest").click()
        expect(page.locator("#dialog [name=prompt]")).to_have_value(DIGEST["prompt"])
        assert api.read("/runs")["items"] == []


def test_the_built_in_agent_creates_an_automation(clean_machine, tmp_path):
    call = Call(f"{ASSISTANT_TOOLS_SERVER}__configure_automation", DIGEST)
    with ModelServer() as model:
        environment = dict(os.environ) | {"DAWNRUN_MODEL": "m1", "DAWNRUN_MODEL_URL": f"{model.url}/v1"}
        create_from_chat("builtin", call, model, environment, tmp_path)


@pytest.mark.parametrize("agent", AGENTS)
@offline
def test_a_real_agent_creates_an_automation(agent, tmp_path):
    call = mcp(agent, ASSISTANT_TOOLS_SERVER, "configure_automation", DIGEST)
    with ModelServer() as model:
        create_from_chat(agent, call, model, agent_environment(agent, tmp_path / "home", model.url), tmp_path)
