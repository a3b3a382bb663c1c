import re
from pathlib import Path

import pytest

from app.core.permissions.actions import Verdict
from app.core.permissions.policy import Policy
from app.core.problems import Invalid

ALLOW, ASK, REFUSE = Verdict


def test_an_empty_policy_objects_to_nothing():
    policy = Policy()

    answers = [policy.judge_agent("script"), policy.judge_model(None), policy.judge_mcp_server("any")]

    assert {answer.verdict for answer in answers} == {ALLOW}
    assert not policy.restricts_actions
    assert not policy.needs_intent(Path("/src/project"))


def test_deny_comes_before_approve_and_approve_before_allow():
    policy = Policy.parse("[agents]\nallow = ['c*']\napprove = ['co*', 'script']\ndeny = ['Codex']")

    verdicts = [policy.judge_agent(id).verdict for id in ("claude", "copilot", "script", "codex", "gemini")]

    assert verdicts == [ALLOW, ASK, ASK, REFUSE, REFUSE]
    assert "agents.deny has 'Codex'" in policy.judge_agent("codex").why


def test_a_model_is_matched_with_or_without_its_provider():
    policy = Policy.parse("models.deny = ['gpt-*']")

    assert policy.judge_model("openai:gpt-5").verdict is REFUSE
    assert policy.judge_model("claude-x").verdict is ALLOW


def test_an_agents_default_model_is_on_no_allow_list():
    assert Policy.parse("models.allow = ['claude-*']").judge_model(None).verdict is REFUSE


def test_files_only_tighten_one_another():
    first = Policy.parse("agents.allow = ['claude', 'copilot']")
    second = Policy.parse("agents.allow = ['claude', 'script']\nagents.approve = ['gemini']")

    for policy in (first.tightened_by(second), second.tightened_by(first)):
        verdicts = [policy.judge_agent(id).verdict for id in ("claude", "copilot", "script", "gemini")]
        assert verdicts == [ALLOW, REFUSE, REFUSE, REFUSE]


def test_only_rules_about_actions_make_agents_ask():
    assert not Policy.parse("agents.deny = ['script']\nmodels.allow = ['a']").restricts_actions
    assert Policy.parse("hosts.allow = []").restricts_actions


def test_an_intent_is_needed_in_a_listed_repository_and_below_it():
    policy = Policy.parse("intent.repositories = ['/src/payments', 'billing-*']")

    assert policy.needs_intent(Path("/src/payments/api"))
    assert policy.needs_intent(Path("/home/a/billing-web"))
    assert not policy.needs_intent(Path("/src/payments-docs"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[comands]\ndeny = ['rm *']", "comands: Unknown field"),
        ("commands.denied = ['rm *']", "commands.denied: Unknown field"),
        ("commands.deny = 'rm *'", "commands.deny: Input should be a valid list"),
        ("commands.deny = ['']", "commands.deny.0"),
        ("[commands", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_by_name(text, cause):
    with pytest.raises(Invalid, match=cause):
        Policy.parse(text)


def test_the_example_in_the_manual_is_a_working_policy():
    page = (Path(__file__).parents[3] / "docs/permissions.md").read_text()

    policy = Policy.parse(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])

    assert policy.judge_agent("script").verdict is REFUSE
