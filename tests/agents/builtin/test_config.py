import pytest

from app.agents.builtin.config import ModelChoice
from app.agents.profiles.builtin import PROVIDER_URLS, choose_model
from app.core.runs.statuses import RunFailed

KEYS = {"OPENAI_API_KEY": "for-openai", "ANTHROPIC_API_KEY": "for-anthropic"}


@pytest.mark.parametrize(
    ("name", "bare", "provider"),
    [("openai:mine", "mine", "openai"), ("gpt-5", "gpt-5", "openai"), ("claude-x", "claude-x", "anthropic")],
)
def test_a_models_name_chooses_its_provider_and_key(settings, name, bare, provider):
    choice = ModelChoice(bare, provider, PROVIDER_URLS[provider], f"for-{provider}")

    assert choose_model(settings, name, KEYS) == choice


@pytest.mark.parametrize(
    ("name", "fix"), [("", "in Settings"), ("llama3:8b", "openai:NAME"), ("claude-x", "ANTHROPIC_API_KEY")]
)
def test_a_model_that_cannot_be_used_names_the_fix(settings, name, fix):
    with pytest.raises(RunFailed, match=fix):
        choose_model(settings, name, {})
