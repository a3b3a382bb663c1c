import pytest

from tests.support.terminal import Terminal, found_by_clients


@pytest.fixture
def api(api):
    with found_by_clients(api):
        yield api


@pytest.fixture
def cli(settings):
    return Terminal(settings.home)
