import math
from datetime import UTC, datetime

import pytest

from app.automations import editing, preferences, targets
from app.automations.saving import Actor
from app.cloud import mirror
from app.core.definition import Definition
from app.core.problems import Conflict, Invalid, Problem
from app.maintenance import housekeeping
from app.runs import queue
from app.store.tables import Automation
from tests.support.github.driving import follow, look_at_tasks, on, poll, standing

CLOUD = {"repository": "acme/widgets"}


@pytest.fixture
def create(ctx, widgets):
    def create(by=Actor.PROGRAM, **fields):
        draft = Definition.read({"prompt": "Tidy up.", "cloud": CLOUD, "enabled": True} | fields)
        return editing.create(ctx, draft, by=by)

    return create


def original(repo):
    [automation] = repo.automations.values()
    return automation


def test_a_schedule_is_stored_in_utc_and_an_unrelated_edit_never_shifts_it(dawnrun, widgets, create):
    dawnrun.clock.travel_to("Europe/Oslo")
    automation = create(trigger={"kind": "weekly", "day": "mon", "time": "00:30"})
    in_utc = {"interval": {"cadence": ["weekly"], "day_of_week": 0, "hour_utc": 23, "minute_utc": 30}}
    assert (original(widgets)["triggers"], automation.next_run_at) == (in_utc, None)

    dawnrun.clock.jump_to(datetime(2027, 7, 1, tzinfo=UTC))
    edited = dawnrun.edit(automation, enabled=False)

    assert (original(widgets)["triggers"], original(widgets)["enabled"]) == (in_utc, False)
    assert edited.definition.trigger.time == "01:30"


def test_an_edit_keeps_unknown_triggers_and_what_was_changed_on_github(dawnrun, widgets, create):
    automation = create()
    original(widgets).update(prompt="Changed there.", triggers={"discussion_opened": {}})

    edited = dawnrun.edit(automation, trigger=on("issue_labeled", labels=["bug"]))

    assert original(widgets)["triggers"] == {"discussion_opened": {}, "issue_labeled": {"labels": ["bug"]}}
    assert original(widgets)["require_actor_write_permission"]
    assert edited.definition.prompt == "Changed there."
    assert standing(dawnrun, automation).link.other_triggers == ["discussion_opened"]


def test_what_an_agent_saves_is_disabled_on_github_too(dawnrun, widgets, create):
    automation = create(by=Actor.AGENT)
    assert (original(widgets)["enabled"], automation.needs_review) == (False, True)
    original(widgets)["enabled"] = True

    editing.edit(dawnrun.ctx, automation.id, {"prompt": "Do more."}, by=Actor.AGENT)

    assert not original(widgets)["enabled"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"cloud": {"repository": "acme/site"}}, "cloud.repository"),
        ({"agent": "script"}, "agent"),
        ({"permission": "full"}, "permission"),
        ({"trigger": {"kind": "hourly"}}, "trigger"),
        ({"trigger": {"kind": "daily", "time": "09:10"}}, "trigger.time"),
        ({"trigger": on(repository="acme/site")}, "trigger.repository"),
        ({"prompt": "x" * 10_001}, "prompt"),
    ],
)
def test_what_the_cloud_cannot_do_is_refused_by_field_and_nothing_is_saved(
    dawnrun, hub, create, fields, field
):
    hub.repo("acme/site", private=False)

    with pytest.raises(Invalid) as refusal:
        create(**fields)

    assert (refusal.value.field, hub.asked("POST"), dawnrun.all(Automation)) == (field, [], [])


@pytest.mark.parametrize("cloud", [None, {"repository": "acme/other"}, CLOUD | {"owner": "shared"}])
def test_the_repository_and_the_owner_are_fixed(dawnrun, hub, create, cloud):
    with pytest.raises(Invalid, match=r"cannot move|fixes the owner"):
        dawnrun.edit(create(), cloud=cloud)

    assert hub.asked("PATCH") == []


def test_without_a_token_github_is_not_even_asked(ctx, hub, create):
    ctx.settings.github_token = None

    with pytest.raises(Problem, match="gh auth login"):
        create()
    with pytest.raises(Problem, match="gh auth login"):
        mirror.refresh_all(ctx)

    assert hub.requests == []


def test_a_lost_reply_creates_one_automation(dawnrun, hub, widgets, create):
    hub.lose_reply("POST /automations")

    create()

    assert (len(widgets.automations), len(dawnrun.all(Automation))) == (1, 1)


def test_the_local_copy_is_kept_until_github_has_deleted_the_automation(dawnrun, hub, widgets, create):
    automation = create()
    hub.fail(403, "DELETE")
    with pytest.raises(Problem):
        editing.delete(dawnrun.ctx, automation.id)
    assert len(dawnrun.all(Automation)) == 1

    editing.delete(dawnrun.ctx, automation.id)

    assert (widgets.automations, dawnrun.all(Automation)) == ({}, [])


@pytest.mark.both_databases
def test_a_cloud_run_is_polled_and_never_executed_or_recovered_locally(dawnrun, hub, widgets, create):
    widgets.tasks_are_late = True
    automation = create()
    run = targets.run_now(dawnrun.ctx, automation.id).run
    assert not targets.run_now(dawnrun.ctx, automation.id).is_new
    [task_id] = widgets.tasks
    assert (follow(dawnrun, run).status, queue.waiting(dawnrun.ctx, limit=5)) == ("pending", [])

    widgets.advance(task_id, "in_progress")
    follow(dawnrun, run)
    dawnrun.restart()
    mirror.refresh_all(dawnrun.ctx)
    assert [each.status for each in dawnrun.runs()] == ["running"]
    widgets.advance(task_id, "completed", branch="copilot/tidy")

    assert follow(dawnrun, run).summary == "Copilot pushed the branch copilot/tidy."
    assert dawnrun.run(run).unread_since


def test_a_task_that_never_appears_fails_its_run(dawnrun, widgets, create):
    widgets.tasks_are_late = True
    run = targets.run_now(dawnrun.ctx, create().id).run
    dawnrun.clock.sleep(minutes=11)

    assert follow(dawnrun, run).message.startswith("GitHub shows no task")


def test_a_refused_run_now_says_why_and_leaves_no_run(dawnrun, widgets, create):
    widgets.usage_left = False
    refusals = {
        "Enable it": create(enabled=False),
        "its events": create(trigger=on()),
        "usage limit": create(),
    }

    for why, automation in refusals.items():
        with pytest.raises(Conflict, match=why):
            targets.run_now(dawnrun.ctx, automation.id)
    assert dawnrun.runs() == []


def test_an_idle_cloud_automation_is_never_polled(dawnrun, hub, create):
    create(trigger=on())
    hub.requests.clear()

    poll(dawnrun)
    look_at_tasks(dawnrun)

    assert hub.requests == []


def test_refresh_finds_what_was_made_run_and_deleted_on_github(dawnrun, widgets):
    made = widgets.add_automation(triggers={"interval": {"cadence": ["daily"], "hour_utc": 7}})
    for _ in range(3):
        widgets.advance(widgets.add_task(automation=made), "failed", error="No minutes left")

    assert [mirror.refresh_all(dawnrun.ctx) for _ in range(2)] == [1, 1]

    [copy] = dawnrun.all(Automation)
    assert (copy.definition.trigger.in_words(), copy.revision, copy.enabled) == ("Daily at 07:00", 1, True)
    assert [(run.cause, run.status, run.unread_since) for run in dawnrun.runs()] == [
        ("schedule", "failed", None)
    ] * 3
    assert all("No minutes left" in run.message for run in dawnrun.runs())
    widgets.automations.clear()
    assert (mirror.refresh_all(dawnrun.ctx), dawnrun.all(Automation)) == (0, [])


def test_refresh_brings_back_no_run_that_retention_removed(dawnrun, hub, widgets):
    widgets.advance(widgets.add_task(automation=widgets.add_automation()), "completed")
    dawnrun.clock.jump_to(hub.now)
    dawnrun.clock.sleep(days=3)
    mirror.refresh_all(dawnrun.ctx)
    assert len(dawnrun.runs()) == 1
    preferences.change(dawnrun.ctx, retention_days=1)
    housekeeping.clean_up(dawnrun.ctx)

    mirror.refresh_all(dawnrun.ctx)

    assert dawnrun.runs() == []


def test_a_repository_that_cannot_be_read_keeps_its_cards_and_says_so(dawnrun, hub, widgets, create):
    automation = create()
    hub.repo("acme/zoo").add_automation()
    hub.fail(404, "GET /widgets/automations", times=math.inf)

    with pytest.raises(Conflict, match="acme/widgets could not be refreshed"):
        mirror.refresh_all(dawnrun.ctx)

    assert len(dawnrun.all(Automation)) == 2
    assert standing(dawnrun, automation).problem.startswith("This may be out of date.")
    hub.recover()
    assert mirror.refresh_one(dawnrun.ctx, automation.id)
    assert standing(dawnrun, automation).problem is None


def test_the_api_serves_a_cloud_automation_through_the_same_routes(widgets, api):
    created = api.post("/automations", json={"prompt": "Tidy up.", "cloud": CLOUD}).raise_for_status().json()
    url = f"/automations/{created['id']}"
    assert (created["agent"], created["enabled"], original(widgets)["enabled"]) == (None, False, False)
    assert created["github"]["url"].endswith("/acme/widgets")
    api.patch(url, json={"enabled": True, "revision": 1}).raise_for_status()
    assert api.patch(url, json={"name": "Stale", "revision": 1}).status_code == 409

    run = api.start(created)
    assert [api.post(f"/runs/{run['id']}/stop").status_code, api.delete(url).status_code] == [409, 409]
    number = widgets.advance(*widgets.tasks, "completed", branch="copilot/tidy", pull=True)

    assert api.finish(run)["status"] == "completed"
    assert api.read(f"/runs/{run['id']}/github")["task"]["pull_number"] == number
    assert api.post("/cloud/refresh").json() == {"found": 1}
    assert [api.get(f"{url}/export").status_code, api.delete(url).status_code] == [409, 204]


def test_one_whose_repository_was_deleted_can_be_removed_and_one_out_of_reach_cannot(dawnrun, hub, create):
    automation = create()
    hub.fail(404, "DELETE")
    hub.fail(404, "GET /widgets/automations")
    with pytest.raises(Conflict, match="Delete it on GitHub"):
        editing.delete(dawnrun.ctx, automation.id)
    del hub.repos["acme/widgets"]

    editing.delete(dawnrun.ctx, automation.id)

    assert dawnrun.all(Automation) == []
