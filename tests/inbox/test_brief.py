import pytest

from app.automations import alert_addresses
from app.core.problems import Invalid
from app.inbox import brief
from app.outbox import alert_delivery
from app.store.tables import Alert
from app.system import alerts
from tests.support.findings import found
from tests.support.receiver import Receiver

AT_EIGHT = {"kind": "daily", "time": "08:00"}


@pytest.fixture
def receiver(ctx):
    ctx.url = "http://127.0.0.1:7878"
    with Receiver() as receiver:
        alert_addresses.add(ctx, receiver.url)
        yield receiver


@pytest.fixture
def briefs(dawnrun, receiver):
    """Lets the sender look at the clock, and returns when each brief so far was sent."""
    sender = brief.Sender(dawnrun.ctx)

    def look():
        dawnrun.ctx.heartbeat.last_beat = dawnrun.clock.awake()
        sender.send_when_due()
        zone = dawnrun.clock.zone()
        return [
            f"{each.send_at.astimezone(zone):%a %H:%M}" for each in dawnrun.all(Alert, Alert.kind == "brief")
        ]

    return look


@pytest.mark.both_databases
def test_the_brief_has_the_summary_and_the_new_findings(desk, clock, receiver, briefs):
    brief.choose(desk.ctx, AT_EIGHT)
    desk.report(found("a", "low"), found("b", "high", path="pay.py", line=7), found("c"))
    desk.act("dismiss", "c")
    assert briefs() == []

    for hours in (20, 24):
        clock.stay_awake(hours=hours)
        briefs()
    alert_delivery.send_due(desk.ctx)

    first, second = receiver.wait_for(2)
    assert first["title"] == "Morning brief: 2 findings"
    assert first["message"].splitlines()[:6] == [
        "Since Fri 08:00:",
        "1 run: 1 completed.",
        "2 new findings: 1 high, 1 low.",
        "",
        "- High: Trouble with b (pay.py:7), from Audit",
        "- Low: Trouble with a, from Audit",
    ]
    assert second["message"].splitlines() == ["Since Sat 08:00:", "No runs.", "http://127.0.0.1:7878/inbox"]


def test_after_sleep_one_brief_is_caught_up_and_counts_as_the_days(ctx, clock, briefs):
    brief.choose(ctx, AT_EIGHT)

    for hours in (67, 0, 1, 23, 1):
        clock.sleep(hours=hours)
        briefs()

    assert briefs() == ["Mon 07:00", "Tue 08:00"]


def test_a_weekday_brief_follows_the_machines_zone_and_can_be_turned_off(ctx, clock, briefs):
    clock.travel_to("Asia/Tokyo")
    brief.choose(ctx, {"kind": "weekdays", "time": "08:00"})
    for _ in range(70):
        clock.stay_awake(hours=1)
        briefs()

    brief.choose(ctx, None)
    clock.stay_awake(days=2)

    assert briefs() == ["Mon 08:00"]


def test_a_late_brief_waits_for_the_runs_that_catch_up(dawnrun, clock, briefs):
    brief.choose(dawnrun.ctx, AT_EIGHT)
    dawnrun.create(enabled=True, trigger={"kind": "daily", "time": "03:00"})
    clock.sleep(hours=22)
    assert briefs() == []

    dawnrun.run_until_idle()

    assert briefs() == ["Sat 10:00"]
    assert "1 run: 1 completed." in dawnrun.all(Alert)[-1].body


def test_it_does_not_wait_for_them_for_ever(dawnrun, clock, briefs):
    brief.choose(dawnrun.ctx, AT_EIGHT)
    dawnrun.create(enabled=True, trigger={"kind": "daily", "time": "03:00"})
    clock.sleep(hours=22)
    briefs()

    clock.stay_awake(minutes=15)

    assert briefs() == ["Sat 10:15"]


def test_a_bad_time_or_no_address_says_what_to_do(ctx):
    with pytest.raises(Invalid, match="24-hour clock"):
        brief.choose(ctx, {"kind": "daily", "time": "8am"})
    with pytest.raises(Invalid, match="Add an alert address"):
        brief.send_now(ctx)


def test_an_automation_delivers_each_whole_answer_but_not_its_silence(dawnrun, receiver):
    automation = dawnrun.create("seq 3000", name="Digest", deliver_answer=True)
    runs = [dawnrun.run_now(automation) for _ in range(2)]
    dawnrun.run_now(dawnrun.create("true", deliver_answer=True))

    alert_delivery.send_due(dawnrun.ctx)

    assert [(each["title"], each["message"].split()) for each in receiver.alerts] == [
        ("Digest", [*run.output.split(), f"http://127.0.0.1:7878/runs/{run.id}"]) for run in runs
    ]


def test_a_service_with_a_short_limit_gets_a_long_answer_in_parts(receiver):
    answer = "\n".join(map(str, range(3000)))

    alerts.deliver(f"mmost://{receiver.host}/token", "Digest", answer)

    assert len(receiver.alerts) > 1
    words = "\n".join(each["text"] for each in receiver.alerts).split()
    assert [word for word in words if word.isdecimal()] == answer.split()


def test_the_brief_gives_each_new_change_its_evidence(dawnrun, repo, clock, briefs):
    brief.choose(dawnrun.ctx, AT_EIGHT)
    fields = {"workspace": str(repo), "isolation": "worktree", "permission": "edit"}
    for name, check in {"Right": "test -e new", "Wrong": "false"}.items():
        dawnrun.run_now(dawnrun.create("touch new", name=name, check_command=check, **fields))

    clock.stay_awake(hours=20)
    briefs()

    (sent,) = dawnrun.all(Alert, Alert.kind == "brief")
    assert ": Checked. The check passes, by its exit code alone." in sent.body
    assert ": Not Checked. The check fails, by its exit code alone." in sent.body
