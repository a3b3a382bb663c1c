import pytest

from tests.support.github.driving import pointed_at


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)
