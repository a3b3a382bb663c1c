import json

import pytest

from app.core.runs.statuses import Cause
from app.runs.execution.transcript import Transcript
from app.store import runs, sessions
from app.store.sessions import FOLLOWED_PIECES, WINDOW_BYTES, Window
from tests.support.fake_agent import script


def test_the_stream_carries_the_changed_blocks_of_a_followed_session(api, signals):
    go = signals / "go"
    steps = script({"wait_for": str(go)}, {"say": "**Found** it."})
    run = api.start(api.create(steps, agent="fake", allowed_paths=[str(signals)]))

    with api.stream("GET", f"{api.url}/stream", params={"run": [run["id"], 999]}) as response:
        lines = response.iter_lines()
        assert "event: listening" in lines
        go.touch()
        updates = (json.loads(next(lines)[6:]) for line in lines if line == "event: session")
        update = next(each for each in updates if "<strong>Found</strong> it." in each["html"])

    assert update["run"] == run["id"]
    assert 0 <= update["after"] < api.read(f"/runs/{run['id']}/events")["items"][-1]["position"]


@pytest.mark.both_databases
def test_following_a_session_piece_by_piece_gives_what_reading_it_again_would(dawnrun, ctx):
    automation = dawnrun.create()
    with ctx.db.write() as tx:
        run = runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now())
    transcript, last = Transcript(ctx, run, set(), position=0), Window([], 0, None, None)
    steps = [
        lambda: transcript.show("tool", {"status": "running"}, key="call"),
        lambda: transcript.stream("message", "One "),
        lambda: transcript.stream("message", "two "),
        lambda: transcript.show("tool", {"status": "completed"}, key="call"),
        lambda: transcript.stream("message", "three"),
        lambda: [transcript.notice(f"Notice {number}") for number in range(FOLLOWED_PIECES + 1)],
        lambda: transcript.stream("output", "x" * 2 * WINDOW_BYTES),
    ]

    for step in steps:
        step()
        ctx.journal.flush()
        with ctx.db.read() as tx:
            read_again = sessions.window(tx, run.id, after=last.end)
            last = sessions.window_after(tx, run.id, last)
        assert last == read_again
