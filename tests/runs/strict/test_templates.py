"""Each built-in template as it comes, and the tool by which some of them read GitHub."""

import math

import pytest

from app.core.permissions.actions import RUN_TOOLS_SERVER
from tests.support.fake_agent import script
from tests.support.template_work import TEMPLATES, assert_unhindered, prepare, run_template, work_for


@pytest.fixture
def settings(settings, hub):
    return hub.settings(settings.home, token=settings.token, agents=settings.agents)


@pytest.fixture(autouse=True)
def project(home, repo, hub, monkeypatch):
    prepare(repo, hub, monkeypatch)


def call(tool, **arguments):
    return {"mcp": RUN_TOOLS_SERVER, "tool": tool, "arguments": arguments}


def answers(dawnrun, run):
    return [block.data["output"] for block in dawnrun.blocks(run, "tool")]


# `make test` runs each template with a real agent, in tests/real_agents/test_strict.py.
@pytest.mark.parametrize("key", TEMPLATES)
def test_a_template_does_what_its_prompt_names_with_no_refusal(dawnrun, repo, key):
    work = work_for(key)
    steps = [{"run": command} for command in work.commands]
    steps += [call(tool, **arguments) for tool, arguments in work.tools.items()]

    run = run_template(dawnrun, key, repo, agent="fake", prompt=script(*steps, {"say": "Done."}))

    assert_unhindered(dawnrun, key, run)
    assert [text for text in work.expected if text not in "\n".join(answers(dawnrun, run))] == []


def test_github_is_read_with_a_token_that_the_run_never_has(dawnrun, repo, hub, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", hub.token)
    hub.repo("acme/private").open_issue("Not for this run")
    steps = [
        call("read_github", path="issues/1"),
        call("read_github", path="../private/issues"),
        call("read_github", path="search/issues?q=repo:acme/private"),
        # Counted, since the token itself would be masked in the session.
        {"run": "env | grep -c 'fake-toke[n]' || true"},
    ]

    run = run_template(dawnrun, "issue-triage", repo, agent="fake", prompt=script(*steps, {"say": "Done."}))

    own, other, search, tokens = answers(dawnrun, run)
    assert ("The dial is slow" in own, "cannot be read" in other, "covers only" in search) == (True,) * 3
    assert tokens == "0\n"
    assert [(each.method, each.path) for each in hub.requests] == [("GET", "/repos/acme/widgets/issues/1")]
    assert hub.token in hub.requests[0].headers["authorization"]


def test_github_being_unreadable_is_not_nothing_to_report(dawnrun, repo, hub):
    hub.fail(401, times=math.inf, message="Bad credentials")
    steps = script(call("read_github", path="issues"), call("nothing_to_report"), {"say": "None."})

    run = run_template(dawnrun, "issue-triage", repo, agent="fake", prompt=steps)

    assert "could not read GitHub" in dawnrun.warnings(run)["could_not_look"]
