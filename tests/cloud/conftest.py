import pytest

from tests.support.github import FakeGitHub
from tests.support.github.driving import pointed_at


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub


@pytest.fixture
def widgets(hub):
    return hub.repo("acme/widgets")


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)
