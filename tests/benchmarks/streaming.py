"""50 agents streaming at once, with five tabs of real Chromium open."""

import json
import re
import sys
import time
from statistics import median

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import Row, page_seconds, percentile, ratio, server
from tests.support.browser import chromium, dashboard
from tests.support.fake_agent import script
from tests.support.waiting import eventually

AGENTS, TABS = 50, 5
PIECES_A_SECOND, SECONDS = 20, 15
PIECES = PIECES_A_SECOND * SECONDS
COMMAND = [sys.executable, "-I", "-m", "tests.benchmarks.stamping_agent"]

# For each piece, the seconds from its stamp until the frame that first shows it.
WATCH = r"""() => {
  const session = document.querySelector("#session");
  window.delays = [];
  const look = () => {
    const pieces = [...session.textContent.matchAll(/@([\d.]+);/g)];
    for (const [, sent] of pieces.slice(delays.length)) delays.push(Date.now() / 1000 - sent);
  };
  const changes = { childList: true, characterData: true, subtree: true };
  new MutationObserver(() => requestAnimationFrame(look)).observe(session, changes);
}"""


def measure(folder):
    home, go = fill(folder / "data", automations=50, runs=1_000), folder / "go"
    prompt = script(
        {"say": "Ready. "}, {"wait_for": str(go)}, {"stamp": PIECES, "pause": 1 / PIECES_A_SECOND}
    )
    settings = {"max_parallel_runs": AGENTS, "agents": json.dumps({"stamping": {"command": COMMAND}})}
    with server(home, **settings) as api, chromium(whole=True) as browser, dashboard(browser, api) as history:
        paths = ["/", f"/runs/{api.run_now({'id': 2})['id']}"]
        idle = _page_times(api, paths, seconds=4)

        alone = api.start(api.create(prompt, agent="stamping", permission="full"))
        eventually(lambda: _has_spoken(api, alone))
        with _watching(history.context, alone) as tab:
            go.touch()
            delays_alone = _delays(tab)
        go.unlink()

        runs = [api.start(api.create(prompt, agent="stamping", permission="full")) for _ in range(AGENTS)]
        for run in runs:
            eventually(lambda run=run: _has_spoken(api, run))
        tabs = [_watching(history.context, run) for run in runs[: TABS - 1]]
        go.touch()
        busy = _page_times(api, paths, seconds=SECONDS)

        whole = sum(_is_whole(api, run) for run in runs)
        # Every tab must get every piece, but Chromium draws those at the back only once a second.
        *_, delays = map(_delays, tabs)

    work = f"{AGENTS} agents streaming, {TABS} tabs"
    yield Row(f"{work}: output", "all whole", f"{whole} sessions whole", f"{AGENTS} sent", whole == AGENTS)
    for page, before, during in zip(("dashboard", "a run's page"), idle, busy, strict=True):
        yield ratio(f"{work}: {page}", during, "idle", before, within=3)
    p95, p95_alone = percentile(delays, 95), percentile(delays_alone, 95)
    yield ratio(f"{work}: output on screen, p95", p95, "one agent", p95_alone, within=3)


def _page_times(api, paths, *, seconds):
    rounds, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        rounds.append([page_seconds(api, path) for path in paths])
        time.sleep(0.25)
    return [median(samples) for samples in zip(*rounds, strict=True)]


def _has_spoken(api, run):
    return any(event["kind"] == "message" for event in api.read(f"/runs/{run['id']}/events")["items"])


def _watching(context, run):
    tab = context.new_page()
    tab.goto(f"/runs/{run['id']}")
    tab.evaluate(WATCH)
    return tab


def _is_whole(api, run):
    api.finish(run)
    return [int(number) for number in re.findall(r"#(\d+)@[\d.]+;", api.session(run))] == [*range(PIECES)]


def _delays(tab):
    eventually(lambda: tab.evaluate("delays.length") == PIECES)
    return tab.evaluate("delays")
