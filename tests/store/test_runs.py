import pytest

from app.core.limits import MIB
from app.core.runs.statuses import Status
from app.runs import queue
from app.runs.execution.transcript import Transcript
from app.store import history, runs, sessions
from app.store.history import RunFilter
from app.store.signals import run_topic
from app.store.tables import SessionEvent

pytestmark = pytest.mark.both_databases


@pytest.fixture
def run(dawnrun):
    return queue.run_now(dawnrun.ctx, dawnrun.create().id).run


@pytest.fixture
def transcript(ctx, run):
    return Transcript(ctx, run, set(), position=0)


def test_a_cancelled_run_stays_cancelled_when_its_runner_exits_late(dawnrun, ctx, run, clock):
    with ctx.db.write() as tx:
        moves = [
            runs.move(tx, run.id, to, now=clock.now())
            for to in (Status.RUNNING, Status.CANCELLED, Status.COMPLETED)
        ]

    assert (moves, dawnrun.run(run).status) == ([True, True, False], "cancelled")


def test_a_signal_follows_a_commit_and_never_a_rollback(ctx, run, clock):
    heard = []
    with ctx.db.signals.subscribed(heard.append, on={run_topic(run.id)}):
        with pytest.raises(ZeroDivisionError), ctx.db.write() as tx:
            runs.move(tx, run.id, Status.FAILED, now=clock.now()) / 0
        assert heard == []
        with ctx.db.write() as tx:
            assert runs.move(tx, run.id, Status.RUNNING, now=clock.now())

    assert heard == [{run_topic(run.id)}]


def test_history_filters_by_status_and_by_name_without_wildcards(dawnrun, ctx):
    percent, plain = dawnrun.create("true", name="100% Øko"), dawnrun.create("false", name="1000 things")
    passed, failed = dawnrun.run_now(percent), dawnrun.run_now(plain)

    def found(**wanted):
        with ctx.db.read() as tx:
            return [line.id for line in history.newest(tx, RunFilter(**wanted), limit=9).items]

    assert found(name="100") == [failed.id, passed.id]
    assert found(name="0% øK") == found(name="%") == [passed.id]
    assert found(name="100", status=Status.FAILED) == [failed.id]
    assert found(name="_") == found(name="' OR 1=1 --") == []


def test_a_long_session_keeps_its_start_and_its_end(dawnrun, ctx, run, transcript):
    for number in range(40):
        transcript.stream("output", f"{number:02}" * 50_000)
        transcript.flush()
        with ctx.db.write() as tx:
            sessions.cut_middle(tx, run.id, end=sessions.end_of(tx, run.id), limit=2 * MIB)

    events = dawnrun.all(SessionEvent)
    assert [event.kind for event in events].count("cut") == 1
    assert (events[0].text[:4], events[-1].text[-4:]) == ("0000", "3939")
    assert 1.5 * MIB < sum(len(event.text) for event in events) <= 2 * MIB


def test_windows_reach_every_part_of_a_session_in_both_directions(ctx, run, transcript):
    for number in range(30):
        transcript.say("notice", f"{number:02}" * 10_000)
    transcript.flush()

    def walk(until, towards):
        with ctx.db.read() as tx:
            window = sessions.window(tx, run.id, until=until)
        here = {int(block.text[:2]) for block in window.blocks}
        assert len(here) < 10
        return here | (walk(onwards, towards) if (onwards := getattr(window, towards)) else set())

    assert walk(None, "earlier") == walk(sessions.Window.first_end, "later") == set(range(30))


def test_an_update_holds_whole_blocks_and_only_those_that_changed(ctx, run, transcript):
    transcript.say("prompt", "Hello")
    transcript.stream("message", "One ")
    ctx.journal.flush()
    with ctx.db.read() as tx:
        seen = sessions.end_of(tx, run.id)

    transcript.stream("stderr", "diagnostics")
    transcript.stream("message", "answer")
    transcript.flush()

    with ctx.db.read() as tx:
        assert [block.text for block in sessions.window(tx, run.id, after=seen).blocks] == [
            "One answer",
            "diagnostics",
        ]


def test_a_run_wakes_its_own_listeners_and_not_those_of_another(dawnrun, ctx, run):
    other, heard = dawnrun.create(), set()
    mine = {run_topic(run.id), f"automation:{run.automation_id}"}

    with ctx.db.signals.subscribed(heard.update, on={*mine, run_topic(run.id + 1), f"automation:{other.id}"}):
        dawnrun.finish(run)

    assert heard == mine
