import pytest

from tests.support.browser import chromium, dashboard


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with dashboard(browser, api) as page:
        yield page
