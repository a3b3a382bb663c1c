import re
from datetime import timedelta

import pytest

from app.automations import preferences, targets
from app.core.problems import Invalid, NotFound
from app.core.runs.events import Event
from app.inbox import summary, triage
from app.inbox.triage import Action
from app.runs import event_queue
from app.runs.review import actions as review
from tests.support.fake_agent import script
from tests.support.findings import found, reporting
from tests.support.waiting import eventually


def lines(desk):
    now = desk.ctx.clock.now()
    with desk.ctx.db.read() as tx:
        return [line.text for line in summary.lines(tx, summary.last_looked(tx, now=now), now=now)]


@pytest.mark.both_databases
def test_it_is_ordered_by_what_it_asks_and_repeats_fold(dawnrun, desk, repo):
    target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit", "check_command": "true"}
    dawnrun.run_now(dawnrun.create("touch fix", name="Fix", **target))
    dawnrun.run_now(dawnrun.create(reporting(found("x", "high")), name="Grave"))
    desk.report(found("a", "low"), found("b"))
    for automation in (dawnrun.create("false", name="Broken"), dawnrun.create(name="Digest")) * 2:
        dawnrun.run_now(automation)

    assert desk.inbox() == [
        ("changes", "Fix", 1),
        ("failures", "Broken", 2),
        ("findings", "Grave", 1),
        ("findings", "Audit", 2),
        ("answers", "Digest", 2),
    ]
    assert (desk.rows()[0].source.repository, desk.rows()[3].first.key, desk.badge()) == ("repo", "b", 8)
    assert lines(desk) == [
        "7 runs: 5 completed, 2 failed.",
        "1 checked fix is ready.",
        "3 new findings: 1 high, 1 medium, 1 low.",
    ]


def test_the_badge_counts_a_change_until_it_is_dealt_with(dawnrun, desk, repo):
    target = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    run = dawnrun.run_now(dawnrun.create("touch fix", **target))

    triage.read_all(desk.ctx)
    assert desk.badge() == 1
    review.discard(desk.ctx, run.id)
    assert desk.badge() == 0


@pytest.mark.both_databases
def test_a_failure_leaves_once_a_later_run_has_done_the_same_work(dawnrun, desk):
    broken, other = dawnrun.create("false", name="Broken"), dawnrun.create("false", name="Other")
    dawnrun.run_now(other), dawnrun.run_now(broken), dawnrun.run_now(broken)
    with_input = dawnrun.finish(targets.run_now(desk.ctx, broken.id, given="An order").run)
    dawnrun.edit(broken, prompt="true")

    dawnrun.run_now(broken)
    assert desk.inbox() == [("failures", "Broken", 1), ("failures", "Other", 1)]
    dawnrun.finish(targets.run_again(desk.ctx, with_input.id).run)
    assert (desk.inbox(), desk.badge()) == ([("failures", "Other", 1)], 1)


def test_a_gate_that_finds_nothing_to_do_cures_only_the_gates_failures(dawnrun, desk):
    automation = dawnrun.create("false", enabled=True, trigger={"kind": "hourly"})
    for gate in ("true", "exit 2", "exit 1"):
        dawnrun.edit(automation, gate_command=gate)
        dawnrun.run_next_slot(automation)

    assert [run.reason for run in dawnrun.runs() if run.unread_since] == ["agent_error"]


def test_events_that_got_no_run_are_not_blamed_on_sleep(dawnrun, desk, clock):
    with desk.ctx.db.write() as tx:
        event_queue.enqueue(tx, desk.automation, [Event(title="#1")], now=clock.now())
    event_queue.start_waiting(desk.ctx)

    assert lines(desk)[1:] == [
        "Did not run: events of Audit still waited when it was disabled or given another trigger."
    ]


def test_no_cost_is_named_where_no_run_reports_one(dawnrun, desk):
    dawnrun.run_now(dawnrun.create("Hello", agent="fake"))

    assert lines(desk) == ["1 run: 1 completed."]


def test_a_failed_follow_up_and_an_expired_approval_are_failures(dawnrun, desk, clock):
    answered = dawnrun.run_now(dawnrun.create("Hello", agent="fake", name="Chatty"))
    triage.read_all(desk.ctx)
    dawnrun.follow_up(answered, script({"error": "No credit", "code": -32603}))
    steps = script({"run": "touch x"}, {"say": "I did without."})
    asking = dawnrun.start(dawnrun.create(steps, agent="fake", permission="ask", name="Asker"))
    eventually(dawnrun.waiting_approvals)
    assert desk.inbox() == [("failures", "Chatty", 1)]

    clock.stay_awake(seconds=901)
    dawnrun.finish(asking)

    expired, followed_up = (row.first.text for row in desk.rows())
    assert desk.inbox() == [("failures", "Asker", 1), ("failures", "Chatty", 1)]
    assert expired == "An approval expired, so this was refused: touch x"
    assert followed_up.startswith("A follow-up failed.") and "No credit" in followed_up


@pytest.mark.both_databases
def test_an_action_on_a_row_spares_what_came_after_it_was_shown(dawnrun, desk):
    digest = dawnrun.create(name="Digest")
    for key in "ab":
        desk.report(found(key))
        dawnrun.run_now(digest)
    shown = [row.item for row in desk.rows()]
    desk.report(found("c"))
    dawnrun.run_now(digest)

    done = triage.act(desk.ctx, Action.READ, shown)

    assert done.in_words() == "2 runs and 2 findings"
    assert desk.inbox() == [("findings", "Audit", 1), ("answers", "Digest", 1)]


@pytest.mark.both_databases
def test_undo_puts_everything_back_once(dawnrun, desk, clock):
    desk.report(found("a"), found("b"))
    dawnrun.run_now(dawnrun.create("false"))
    before = desk.inbox(), [run.unread_since for run in dawnrun.runs()]
    clock.stay_awake(hours=1)
    dismissed, read = desk.act("dismiss", "a", reason="No"), triage.read_all(desk.ctx)
    assert (desk.inbox(), [run.unread_since for run in dawnrun.runs()]) == ([], [None, None])

    triage.undo(desk.ctx, read.undo_id)
    triage.undo(desk.ctx, dismissed.undo_id)

    assert (desk.inbox(), [run.unread_since for run in dawnrun.runs()]) == before
    assert (desk.finding("a").state, desk.finding("a").reason) == ("open", None)
    with pytest.raises(NotFound, match="undone already"):
        triage.undo(desk.ctx, read.undo_id)


def test_undo_does_not_take_back_later_news(desk):
    desk.report(found("a", "low"))
    desk.act("dismiss", "a")
    resolved = desk.act("resolve", "a")
    desk.report(found("a", "high"))

    triage.undo(desk.ctx, resolved.undo_id)

    assert desk.inbox() == [("findings", "Audit", 1)]


def test_a_run_whose_findings_are_dealt_with_can_be_marked_unread(desk):
    run = desk.report(found("a"))
    desk.act("resolve", "a")

    triage.set_read(desk.ctx, run.id, read=False)

    assert desk.inbox() == [("answers", "Audit", 1)]


@pytest.mark.parametrize(
    ("action", "items", "says"),
    [
        ("read", [], "Choose from 1"),
        ("read", ["run:x"], "names nothing"),
        ("resolve", ["run:1"], "a finding"),
    ],
)
def test_an_action_on_the_wrong_thing_says_what_to_choose(ctx, action, items, says):
    with pytest.raises(Invalid, match=says):
        triage.act(ctx, Action(action), items)


@pytest.mark.both_databases
def test_the_summary_covers_the_time_since_the_last_visit(dawnrun, desk, clock):
    dawnrun.run_now(desk.automation)
    summary.record_look(desk.ctx)
    daily = {"enabled": True, "trigger": {"kind": "daily", "time": "03:00"}}
    dawnrun.create(script({"usd": 1.25}, {"say": "Done"}), agent="fake", name="Paid", **daily)
    dawnrun.create("Hello", agent="fake", name="Unpriced", **daily)
    dawnrun.create(name="Idle", gate_command="exit 1", **daily)
    dawnrun.create(name="Punctual", catch_up=False, **daily)
    clock.sleep(days=3)
    dawnrun.run_until_idle()
    weekend = [
        "3 runs: 2 completed, 1 had nothing to do.",
        "Cost: $1.25, and unknown for 1 run.",
        "Did not run: 9 slots of Punctual, Idle, Paid and 1 other "
        "passed while Dawnrun was off, asleep or paused.",
    ]
    assert lines(desk) == weekend

    for _ in range(3):
        summary.record_look(desk.ctx)
        clock.stay_awake(minutes=20)
    assert lines(desk) == weekend
    clock.stay_awake(minutes=10)
    assert lines(desk) == ["No runs."]


def test_the_api_lists_findings_and_rows_and_acts_on_them(api):
    audit = api.create(reporting(found("a", "low"), found("b", "high", path="x.py", line=3)), name="Audit")
    first, second = api.run_now(audit), api.run_now(audit)
    api.run_now(api.create(name="Digest"))

    high, low = api.read("/findings")["items"]
    assert (high["key"], high["line"], high["times_seen"], high["last_run_id"]) == ("b", 3, 2, second["id"])
    assert [each["kind"] for each in api.read(f"/runs/{first['id']}/findings")["items"]] == ["new", "new"]
    assert api.read("/findings", limit=1, cursor=1) == {"items": [low], "next": None}
    listing = api.read("/inbox")
    assert [(row["section"], row["count"], row["text"]) for row in listing["items"]] == [
        ("findings", 2, "Trouble with b"),
        ("answers", 1, "done"),
    ]
    assert (listing["unread"], listing["summary"][0]["text"]) == (3, "3 runs: 3 completed.")

    assert (
        api.post(f"/findings/{low['id']}/snooze", json={"until": "2001-01-01T00:00:00Z"}).status_code == 422
    )
    assert api.post(f"/findings/{low['id']}/snooze").json()["state"] == "snoozed"
    assert api.post(f"/findings/{high['id']}/dismiss", json={"reason": "No"}).json()["reason"] == "No"
    assert [len(api.read("/findings", state=state)["items"]) for state in ("open", "snoozed")] == [0, 1]
    done = api.post("/inbox/read", json={"items": [listing["items"][1]["item"]]}).json()
    assert (done["runs"], api.read("/inbox")["items"]) == (1, [])
    assert api.post(f"/inbox/undo/{done['undo_id']}").status_code == 204
    assert api.read("/inbox")["unread"] == 1


def test_while_a_notice_stands_it_does_not_say_that_nothing_needs_you(api):
    assert "Nothing needs you" in api.get(f"{api.url}/inbox").text

    preferences.change(api.ctx, paused=True)

    assert [notice["kind"] for notice in api.read("/inbox")["notices"]] == ["paused"]
    assert "Nothing needs you" not in api.get(f"{api.url}/inbox").text


def test_a_long_section_shows_its_newest_automations_and_links_to_the_rest(api):
    runs = [api.run_now(api.create(name=f"Digest {number}")) for number in range(12)]

    def shown(query):
        return re.findall(r'id="run-(\d+)"', page := api.get(f"{api.url}/inbox{query}").text), page

    first, page = shown("")
    assert first == [str(run["id"]) for run in reversed(runs[2:])]
    assert "Show all, with 2 more automations" in page
    assert shown("?section=answers&cursor=10")[0] == ["2", "1"]


@pytest.mark.both_databases
@pytest.mark.parametrize(("age", "covered"), [(0, 0), (2, 2), (30, 7)])
def test_a_first_visit_covers_a_week_at_most_and_no_time_before_the_first_automation(dawnrun, age, covered):
    dawnrun.create()
    with dawnrun.ctx.db.read() as tx:
        now = dawnrun.clock.now() + timedelta(days=age)
        assert (now - summary.last_looked(tx, now=now)).days == covered


@pytest.mark.parametrize("isolation", ["worktree", "folder"])
@pytest.mark.parametrize(
    ("prompt", "said"),
    [
        ("touch a b", "It changed 2 files."),
        ("touch a; echo Made a.", "Made a."),
        ("true", "Nothing to report."),
    ],
)
def test_a_silent_script_that_changes_files_has_something_to_report(dawnrun, repo, isolation, prompt, said):
    automation = dawnrun.create(prompt, workspace=str(repo), isolation=isolation, permission="edit")

    assert dawnrun.run_now(automation).summary == said
