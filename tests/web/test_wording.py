"""Pages say what is true now, and no more than that."""

import re
from datetime import timedelta
from html import unescape

import pytest

from app.core.runs.statuses import Cause, Status
from app.store import automations, runs
from tests.support.github.driving import pointed_at


@pytest.fixture
def settings(settings, hub):
    return pointed_at(hub, settings)


def html(api, path):
    return api.get(api.url + path).raise_for_status().text


def words(api, path, element=r"<main.*</main>"):
    return " ".join(re.sub("<[^>]*>", " ", re.search(element, html(api, path), re.DOTALL)[0]).split())


@pytest.mark.both_databases
def test_the_timeline_shows_the_worst_run_of_each_hour_however_many_there_are(api):
    busy, now = api.create(), api.ctx.clock.now()
    with api.ctx.db.write() as tx:
        automation = automations.get(tx, busy["id"])
        oldest = runs.add(tx, automation, Cause.SCHEDULE, now=now - timedelta(days=2), status=Status.FAILED)
        row = oldest.model_dump(exclude={"id", "open_turn"}) | {"status": "completed"}
        runs.add_slots(
            tx, [row | {"created_at": oldest.created_at + timedelta(seconds=each)} for each in range(10_100)]
        )

    drawn = re.findall(r'<rect class="is-(\w+)"', html(api, "/timeline"))

    assert drawn in (["completed"] * 3 + ["failed"], ["completed"] * 4 + ["failed"])


def test_next_times_stop_at_the_end_date_and_at_a_pause(api):
    end = api.ctx.clock.now() + timedelta(hours=2)
    path = (
        f"/automations/{api.create(enabled=True, trigger={'kind': 'hourly'}, ends_at=end.isoformat())['id']}"
    )
    assert html(api, f"{path}/edit").count("<li><time") == 2
    assert "Then it ends." in html(api, f"{path}/edit")
    typed = {"trigger": "hourly", "minute": "0", "ends_at": "2001-01-01"}
    assert "never run before its end date" in api.post(f"{api.url}/dialog/hints", data=typed).text
    assert ("Next run" in words(api, path), '<circle class="coming"' in html(api, "/timeline")) == (
        True,
        True,
    )

    api.patch("/settings", json={"paused": True})

    assert ("Next run" in words(api, path), '<circle class="coming"' in html(api, "/timeline")) == (
        False,
        False,
    )
    assert "Once they are resumed:" in html(api, f"{path}/edit")
    assert api.read(path)["all_paused"]


def test_a_runs_page_shows_a_scripts_input_and_only_the_unusual_settings(api):
    automation, facts = api.create(), r'<p class="run-facts.*?</p>'
    path = f"/automations/{automation['id']}"
    given = api.finish(api.post(f"{path}/runs", json={"input": "<b>An order</b>"}).json())
    usual = api.run_now(automation)
    assert "&lt;b&gt;An order&lt;/b&gt;" in html(api, f"/runs/{given['id']}")
    assert re.fullmatch(r"Completed \d+ s", words(api, f"/runs/{usual['id']}", facts))

    api.patch(path, json={"agent": "fake", "sandbox": "off"})
    unpriced = api.run_now(automation)

    assert words(api, f"/runs/{usual['id']}", facts).endswith(" s script")
    assert words(api, f"/runs/{unpriced['id']}", facts).endswith(" s no sandbox")
    assert not any("unknown" in words(api, page) for page in (path, "/inbox"))


def test_a_card_shows_a_description_or_plain_text(api, repo):
    api.create("# Title\n\nDo **this**, `that` and [more](https://example.org).", agent="fake", name="A")
    api.create("echo *a* `b`", name="B")
    made = {"template": "bug-hunt", "agent": "fake", "workspace": str(repo)}
    api.post("/automations", json=made).raise_for_status()
    templates = {each["id"]: each for each in api.read("/templates")["items"]}

    assert re.findall(r'<p class="prompt">(.*)</p>', unescape(html(api, "/chrome"))) == [
        "Title Do this, that and more.",
        "echo *a* `b`",
        templates["bug-hunt"]["description"],
    ]
    assert "Workflow failed in" in words(api, "/chrome", r"<strong>Fix failed CI.*?</a>")
    assert templates["fix-failed-ci"]["trigger"]["kind"] == "github"


def test_a_cloud_run_waits_for_no_seat_and_is_offered_only_what_github_allows(api, widgets):
    cloud = {"repository": "acme/widgets", "tools": ["github/issue_read"]}
    automation = api.create("Tidy up.", agent=None, cloud=cloud)
    path = f"/automations/{automation['id']}"
    assert "Run now" not in words(api, path)
    api.patch(path, json={"enabled": True})

    run = api.start(automation)

    assert (run["status"], run["waiting_for"], run["is_on_github"]) == ("pending", None, True)
    assert not re.search("seat|/stop", html(api, f"/runs/{run['id']}") + html(api, path))
    api.patch(path, json={"enabled": False})
    with api.ctx.db.write() as tx:
        runs.move(tx, run["id"], Status.FAILED, now=(now := api.ctx.clock.now()), unread_since=now)
    assert f'id="run-{run["id"]}"' in html(api, "/inbox")
    assert "/again" not in html(api, f"/runs/{run['id']}") + html(api, "/inbox")
