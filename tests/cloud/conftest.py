import pytest
from pydantic import SecretStr

from tests.support.github import FakeGitHub


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub


@pytest.fixture
def widgets(hub):
    return hub.repo("acme/widgets")


@pytest.fixture
def settings(settings, hub):
    github = {"github_url": hub.url, "github_token": SecretStr(hub.token), "github_poll_seconds": 0.1}
    return settings.model_copy(update=github)
