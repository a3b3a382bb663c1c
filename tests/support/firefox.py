"""The installed Firefox with a new profile, and a page that fails its test on any script error.

Playwright drives only its own build of Firefox, so these tests use Mozilla's Marionette.
"""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from marionette_driver import By, Wait, errors
from marionette_driver.marionette import Marionette

from tests.support.needs import need

# Read at import, before a test empties the environment.
INSTALLED = shutil.which("firefox-esr") or shutil.which("firefox")
PATH = os.environ["PATH"]
# Marionette turns off updates, telemetry and Safe Browsing. These turn off the rest.
QUIET = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
FEW_PROCESSES = {"dom.ipc.processPrelaunch.enabled": False, "dom.ipc.processCount.webIsolated": 1}
LOG_THE_CONSOLE_OF_PAGES = {"devtools.console.stdout.chrome": False, "devtools.console.stdout.content": True}
ERRORS_OF_A_SITE = """return Services.console.getMessageArray()
    .filter(each => each instanceof Ci.nsIScriptError && each.logLevel === each.error)
    .filter(each => each.sourceName.startsWith(arguments[0])).map(each => each.message)"""
# Firefox fails the requests that a page has open when it is left, and htmx logs that.
LOGGED_ERROR = re.compile(r'^console\.error: (?!"htmx: htmx:error: NetworkError).{0,200}', re.MULTILINE)
FIND = """const [selector, text] = arguments;
    return [...document.querySelectorAll(selector)].find(each => each.checkVisibility()
        && (each.textContent.includes(text) || each.ariaLabel === text))"""
PASTE = """const [field, text] = arguments;
    field.focus(); field.select(); document.execCommand("insertText", false, text)"""
REDRAWN = (errors.NoSuchElementException, errors.StaleElementException, errors.JavascriptException)


@contextmanager
def firefox(home):
    need(INSTALLED, "Firefox")
    # With the last of these, Firefox stops rather than connect to another machine.
    environment = {"PATH": PATH, "HOME": str(home), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with patch.dict(os.environ, environment, clear=True):
        browser = Marionette(
            app="fxdesktop",
            bin=INSTALLED,
            port=0,
            headless=True,
            workspace=str(home),
            gecko_log=str(home / "firefox.log"),
            prefs=QUIET | FEW_PROCESSES | LOG_THE_CONSOLE_OF_PAGES,
        )
    try:
        browser.start_session()
        browser.set_window_rect(width=1280, height=900)
        yield browser
    finally:
        browser.cleanup()


@contextmanager
def dashboard(browser, api):
    """A signed-in window."""
    page, log = Page(browser, api.url), Path(browser.instance.gecko_log)
    earlier = len(log.read_text())
    browser.navigate(api.link)
    try:
        yield page
        with browser.using_context("chrome"):
            faults = browser.execute_script(ERRORS_OF_A_SITE, [api.url])
        faults += LOGGED_ERROR.findall(log.read_text(), earlier)
        assert not faults, faults
    finally:
        for window in browser.window_handles[1:]:
            page.close(window)
        browser.navigate("about:blank")


class Page:
    """The window in front. Every step waits until the page is ready for it."""

    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def goto(self, path):
        self.browser.navigate(self.url + path)

    def until(self, condition, what):
        wait = Wait(self.browser, timeout=30, ignored_exceptions=REDRAWN)
        return wait.until(lambda _: condition(), message=f"Waited for {what}")

    def find(self, selector, text=""):
        """The first visible match that has `text` in its own text or its label."""
        return self.until(lambda: self.browser.execute_script(FIND, [selector, text]), f"{selector} {text!r}")

    def click(self, name):
        self.until(lambda: self.find("a, button", name).click() or True, f"a click on {name}")

    def press(self, *keys):
        """The keys go to whatever has the focus."""
        self.browser.actions.sequence("key", "keyboard").send_keys("".join(keys)).perform()

    def fill_dialog(self, **fields):
        """Fields by their names in the form, in the order given. It unfolds a field's group."""
        for name, value in fields.items():
            named = f'[name="{name}"]'
            for fold in self.browser.find_elements(
                By.CSS_SELECTOR, f".group:not([open]):has({named}) > summary"
            ):
                fold.click()
            field = self.find(f"#dialog {named}")
            if field.tag_name == "select":
                field.find_element(By.CSS_SELECTOR, f'[value="{value}"]').click()
            else:
                self.browser.execute_script(PASTE, [field, str(value)])

    def open_window(self, path):
        window = self.browser.open(type="window")["handle"]
        self.browser.switch_to_window(window)
        self.goto(path)
        return window

    def close(self, window):
        self.browser.switch_to_window(window)
        self.browser.switch_to_window(self.browser.close()[0])
