import pytest

from tests.support.browser import chromium, dashboard


# Playwright keeps an event loop running in this thread, which other modules' tests cannot work under.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with dashboard(browser, api) as page:
        yield page
