import pytest

from app.agents.builtin.config import ModelChoice, model_in
from app.core.problems import Invalid

KEYS = {"OPENAI_API_KEY": "for-openai", "ANTHROPIC_API_KEY": "for-anthropic"}


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("openai:mine", ModelChoice("mine", "openai", None, "for-openai")),
        ("gpt-5", ModelChoice("gpt-5", "openai", None, "for-openai")),
        ("claude-x", ModelChoice("claude-x", "anthropic", None, "for-anthropic")),
    ],
)
def test_a_models_name_chooses_its_provider_and_key(name, choice):
    assert model_in({"DAWNRUN_MODEL": name, **KEYS}) == choice


@pytest.mark.parametrize(
    ("name", "fix"), [("", "Choose one"), ("llama3:8b", "openai:NAME"), ("claude-x", "ANTHROPIC_API_KEY")]
)
def test_a_model_that_cannot_be_used_names_the_fix(name, fix):
    with pytest.raises(Invalid, match=fix):
        model_in({"DAWNRUN_MODEL": name})
