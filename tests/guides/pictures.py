"""Takes the manual's pictures: `make pictures`.

The guides' own commands make the automations. They then run for a week, and sleep through its weekend, on a
clock that is moved ahead. The repositories, GitHub and the agent are those of the demonstration.
"""

import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from app.context import open_context
from app.store.signals import AUTOMATIONS
from app.system.clock import Clock
from tests.guides.demonstration import add_the_export, break_a_test, demonstration, outdated_shop
from tests.guides.reading import GUIDES, Reader
from tests.support.browser import chromium, dashboard
from tests.support.environment import clean_environment
from tests.support.servers import serving
from tests.support.terminal import found_by_clients
from tests.support.waiting import eventually

SCREEN = {"viewport": {"width": 1200, "height": 710}, "color_scheme": "dark"}
# Fonts and diffs come after the page.
SETTLE_MILLISECONDS = 3000


class MovedClock(Clock):
    """Runs like the real one, ahead of it."""

    ahead = awake_ahead = timedelta()

    def now(self):
        return super().now() + self.ahead

    def awake(self):
        return super().awake() + self.awake_ahead.total_seconds()

    def move_to(self, moment, *, asleep=False):
        step = moment - self.now()
        self.ahead += step
        self.awake_ahead += timedelta() if asleep else step


def wait_for_runs(api):
    clock = api.ctx.clock

    def is_anything_due():
        automations = api.read("/automations")["items"]
        return any(datetime.fromisoformat(each["next_run_at"]) <= clock.now() for each in automations)

    # After a jump of the clock, the scheduler starts nothing until it has been awake for a minute.
    while is_anything_due():
        clock.move_to(clock.now() + timedelta(seconds=10))
        since = clock.awake()
        api.ctx.db.signals.send({AUTOMATIONS})
        eventually(lambda since=since: api.ctx.heartbeat.last_beat >= since, seconds=60)
    eventually(lambda: all(run["finished_at"] for run in api.read("/runs")["items"]), seconds=300)


def live_through_a_week(api, demo, reader):
    clock = api.ctx.clock
    today = clock.now().replace(hour=0, minute=0, second=0, microsecond=0)
    monday = today + timedelta(days=7 - today.weekday())
    clock.move_to(monday + timedelta(hours=14))
    for guide in ("digest", "digest", "many-repositories"):
        reader.follow(guide)
    for day in range(1, 5):
        for hours in (3, 8.5):
            clock.move_to(monday + timedelta(days=day, hours=hours))
            wait_for_runs(api)
    api.post("/inbox/read")
    api.post("/inbox/seen")

    clock.move_to(monday + timedelta(days=4, hours=17))
    break_a_test(demo.api, at=clock.now())
    add_the_export(demo.api, at=clock.now())
    clock.move_to(monday + timedelta(days=7, hours=8, minutes=41), asleep=True)
    wait_for_runs(api)
    reader.follow("triage")
    with outdated_shop():
        reader.follow("dependency-updates")


def take_pictures(browser, api):
    completed = api.read("/runs", status="completed")["items"]
    fix = next(run for run in completed if run["checked"] and run["check_before"] == "failed")
    digest = next(run for run in completed if run["automation_id"] == 1)
    group = api.read(f"/automations/{fix['automation_id']}")["group_id"]
    finding = api.read("/findings", severity="high")["items"][0]
    views = [
        ("repositories", "/repositories", 430),
        ("guides/digest", f"/runs/{digest['id']}", 420),
        ("guides/nightly-fix", "/inbox", 655),
        ("guides/triage", f"/findings/{finding['id']}", 405),
        ("guides/many-repositories", f"/groups/{group}", 278),
        ("guides/leaving-it-running", "/timeline", 415),
    ]
    with dashboard(browser, api, **SCREEN) as page:

        def photograph(path, file, clip=None):
            page.goto(path)
            page.wait_for_timeout(SETTLE_MILLISECONDS)
            page.screenshot(path=file, clip=clip)

        page.clock.set_fixed_time(api.ctx.clock.now())
        photograph(f"/runs/{fix['id']}/changes", GUIDES.parent / "dashboard.png")
        view = page.locator("#view").bounding_box()
        for name, path, height in views:
            photograph(path, GUIDES.parent / f"{name}.png", view | {"y": 0, "height": height})


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        patch.dict(os.environ, clean_environment(folder) | {"TZ": str(UTC)}, clear=True),
        demonstration(Path(folder, "data")) as demo,
        open_context(demo.settings, MovedClock()) as ctx,
        serving(ctx) as api,
    ):
        api.ctx = ctx
        with found_by_clients(api):
            live_through_a_week(api, demo, Reader(demo.settings.home))
        take_pictures(browser, api)


if __name__ == "__main__":
    main()
