"""What the sidebar's cards say."""

import pytest

from app.core.runs.statuses import Cause, Reason, Status
from app.store import automations, history, runs


def sidebar(api):
    return api.get(f"{api.url}/chrome").text


def test_an_active_run_stays_on_its_card_behind_many_skipped_slots(api):
    automation = api.create("sleep 100")
    run, now = api.start(automation), api.ctx.clock.now()
    with api.ctx.db.write() as tx:
        for _ in range(12):
            skipped = runs.add(tx, automations.get(tx, automation["id"]), Cause.SCHEDULE, now=now)
            runs.move(tx, skipped.id, Status.SKIPPED, now=now, reason=Reason.OVERLAP)

    assert f'href="/runs/{run["id"]}" title="Open the active run"' in sidebar(api)


def test_a_card_names_a_foreign_zone_and_promises_no_run_while_all_is_paused(api):
    for zone in (None, "Pacific/Chatham"):
        api.create(enabled=True, trigger={"kind": "cron", "expression": "0 9 1 1 *", "zone": zone})
    assert sidebar(api).count(">next in ") == 2
    assert sidebar(api).count("(Pacific/Chatham)") == 1
    assert f"({api.ctx.clock.zone().key})" not in sidebar(api)

    api.patch("/settings", json={"paused": True})

    assert (sidebar(api).count(">next "), sidebar(api).count(">Paused<")) == (0, 2)


@pytest.mark.parametrize(
    ("method", "path", "body"), [("POST", "/runs", None), ("PATCH", "", {"enabled": True})]
)
def test_running_or_enabling_what_an_agent_wrote_opens_its_review(api, method, path, body):
    api.post("/automations", params={"by": "agent"}, json={"prompt": "echo ran", "agent": "script"})

    assert api.request(method, f"/automations/1{path}", json=body).json()["page"] == "/automations/1/edit"

    saved = api.read("/automations/1")
    assert (saved["enabled"], saved["needs_review"], api.read("/runs")["items"]) == (False, True, [])
    assert api.post("/automations/1/duplicate").json()["needs_review"]


def test_a_card_that_was_drawn_before_shows_every_later_change(api):
    first = api.create(name="Audit")
    api.create(name="Mend", trigger={"kind": "after", "automation_id": first["id"]})
    assert "Scan" not in sidebar(api)

    # Straight into the row, so that no revision tells of it.
    with api.ctx.db.write() as tx:
        automations.get(tx, first["id"]).name = "Scan"

    audit, mend = sorted(sidebar(api).split("<article")[1:])
    assert "Scan" in audit and "Scan" in mend


@pytest.mark.both_databases
def test_a_card_has_the_last_outcomes_oldest_first(dawnrun):
    busy, idle, now = dawnrun.create(), dawnrun.create(), dawnrun.clock.now()
    with dawnrun.ctx.db.write() as tx:
        ids = [runs.add(tx, busy, Cause.SCHEDULE, now=now).id for _ in range(4)]
        runs.move(tx, ids[2], Status.SKIPPED, now=now, reason=Reason.OVERLAP)

        found = history.recent_outcomes(tx, [busy.id, idle.id], each=2)

    assert [(run.id, run.status, run.warnings) for run in found[busy.id]] == [
        (ids[2], Status.SKIPPED, False),
        (ids[3], Status.PENDING, False),
    ]
    assert found[idle.id] == ()


def test_a_night_on_which_the_check_passes_is_green(api, repo):
    run = api.run_now(api.create(template="nightly-fix", workspace=str(repo), check_command="true"))

    assert run["status"] == "skipped"
    assert '<b class="is-completed">' in sidebar(api)
    assert '<rect class="is-completed"' in api.get(f"{api.url}/timeline").text
    assert api.read("/inbox")["summary"][0]["text"] == "1 run: 1 found the check passing."


def test_two_folders_of_one_name_are_told_apart_on_cards_runs_and_the_inbox(api, tmp_path):
    for path in ("new/api", "old/api"):
        (tmp_path / path).mkdir(parents=True)
        run = api.run_now(api.create(workspace=str(tmp_path / path)))

    assert all(f"</i>{label}</span>" in sidebar(api) for label in ("new/api", "old/api"))
    assert "</i> old/api</span>" in api.get(f"{api.url}/runs/{run['id']}").text
    assert {row["repository"] for row in api.read("/inbox")["items"]} == {"new/api", "old/api"}


@pytest.mark.parametrize(
    ("check", "colour", "outcome"),
    [("true", "completed", "Passing"), ("false", "failed", "Found the check failing")],
)
def test_a_night_has_the_colour_of_its_check(api, repo, check, colour, outcome):
    fields = {"template": "nightly-tests", "workspace": str(repo), "check_command": check}
    nightly = api.post("/automations", json=fields).raise_for_status().json()

    api.run_now(nightly)

    assert f'<b class="is-{colour}">' in sidebar(api)
    assert outcome in api.get(f"{api.url}/automations/{nightly['id']}").text
