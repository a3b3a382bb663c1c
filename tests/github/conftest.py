import pytest

from tests.support.github import FakeGitHub


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub


@pytest.fixture
def repo(hub):
    return hub.repo()


@pytest.fixture
def github(hub):
    with hub.client() as github:
        yield github
