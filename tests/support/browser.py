"""Real Chromium, with a page that fails its test on any console, script or CSP error."""

import asyncio
import atexit
import os
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need

# Read at import, before a test empties the environment.
INSTALLED = shutil.which("chromium")
# The same engine without the browser's own windows, which cost more than a test's pages do.
HEADLESS_SHELL = shutil.which("chromium-headless-shell")
ENVIRONMENT = dict(os.environ)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = "<img src=x class=injected onerror=alert(1)>\"'{{7*7}}"
PHONE = {"width": 390, "height": 844}
LIVE_MARKUP = '.injected, img, a[href^="javascript"]'
# A page would otherwise catch up with a live update that it has missed, and its test would only be slow.
NO_PERIODIC_REFRESH = """{
    const real = setInterval;
    setInterval = (work, ms) => ms < 20_000 && real(work, ms);
}"""

expect.set_options(timeout=30_000)


@contextmanager
def chromium(*, whole=False):
    """The one browser of this process. Close the contexts that you open in it."""
    playwright, loop = _playwright()
    # Playwright leaves its event loop running in this thread, which other tests cannot work under.
    asyncio._set_running_loop(loop)
    try:
        program = (None if whole else HEADLESS_SHELL) or INSTALLED or playwright.chromium.executable_path
        need(Path(program).exists(), "Chromium (`make browser`)")
        yield _launched(program)
    finally:
        asyncio._set_running_loop(None)


@cache
def _playwright():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PATH", "HOME", "PLAYWRIGHT_BROWSERS_PATH"):
            if name in ENVIRONMENT:
                patch.setenv(name, ENVIRONMENT[name])
        playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright, asyncio.get_running_loop()


@cache
def _launched(program):
    return _playwright()[0].chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def dashboard(browser, api, **options):
    """A signed-in tab. A test that provokes a refusal lists its status in `page.expected_refusals`."""
    # With no graphics card, a spinner takes much of a core.
    usual = {"viewport": {"width": 1280, "height": 800}, "base_url": api.url, "reduced_motion": "reduce"}
    options = usual | options
    with browser.new_context(**options) as context:
        context.add_init_script(NO_PERIODIC_REFRESH)
        page, errors = context.new_page(), []
        page.expected_refusals = []
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error.stack or str(error)))
        page.goto(api.link)
        yield page
        expected = [f"status of {status}" for status in page.expected_refusals]
        unexpected = [error for error in errors if not any(status in error for status in expected)]
        assert not unexpected, unexpected


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def create_and_arrive(page):
    """The dialog closes just before the page is left, and a click in between would be lost."""
    with page.expect_navigation():
        page.get_by_role("button", name="Create", exact=True).click()


def choose_action(page, name, action):
    card(page, name).get_by_role("button", name="More Actions").click()
    page.get_by_role("menuitem", name=action).click()


def fill_dialog(page, **fields):
    """Fields by their names in the form, in the order given. It unfolds a field's group."""
    for name, value in fields.items():
        field = page.locator(f'#dialog [name="{name}"]')
        if group := field.evaluate("field => field.closest('.group:not([open])')?.id"):
            page.locator(f"#{group} > summary").click()
        if isinstance(value, bool):
            field.set_checked(value)
        elif field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(str(value))
