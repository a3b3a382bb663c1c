"""The server's resident memory: idle, over 10,000 runs, and over a session that prints 200 MB."""

import time

import psutil

from tests.benchmarks.filling import count_runs, fill, make_due
from tests.benchmarks.measuring import mib, page_seconds, ratio, resident, server, side_by_side
from tests.benchmarks.start import BARE
from tests.support.waiting import eventually

IDLE_SECONDS = 20
RUNS, AT_ONCE, WARM_AFTER = 10_000, 500, 1_000
# "Flat" allows the allocator a tenth.
FLAT = 1.1


def measure(folder):
    yield from _idle(fill(folder / "idle", automations=1_000, runs=1_000))
    yield from _long_session(fill(folder / "session", automations=50))
    yield _many_runs(fill(folder / "runs", automations=AT_ONCE, permission="full"))


def _idle(home):
    with server(home) as api, server(home, command=BARE) as bare:
        api.run_now({"id": 2})
        for each in (api, bare):
            page_seconds(each, "/")
        before = _cpu_seconds(api), _cpu_seconds(bare)
        time.sleep(IDLE_SECONDS)
        cpu, bare_cpu = (
            (_cpu_seconds(each) - then) / IDLE_SECONDS for each, then in zip((api, bare), before, strict=True)
        )
        size, bare_size = resident(api), resident(bare)
    yield ratio("Memory, idle", size, "bare app", bare_size, within=2, shown=mib)
    yield ratio("CPU, idle", cpu, "bare app", bare_cpu, within=2, shown="{:.2%}".format)


def _long_session(home):
    with server(home) as api:
        (short, short_peak), (long, long_peak) = (_printing(api, megabytes) for megabytes in (20, 200))
        small, large = side_by_side(*((api, f"/runs/{run['id']}") for run in (short, long)))
    yield _flat("Memory, peak over a 200 MB session", long_peak, "20 MB", short_peak)
    yield ratio("That session's page", large, "20 MB", small, within=2)


def _printing(api, megabytes):
    """The finished run, and the most memory that the server held meanwhile."""
    run = api.start(api.create(f"yes 'One more line of a very long build log' | head -c {megabytes}000000"))
    sizes = []

    def finished():
        sizes.append(resident(api))
        return api.read(f"/runs/{run['id']}")["finished_at"]

    eventually(finished, seconds=300)
    assert api.finish(run)["status"] == "completed"
    return run, max(sizes)


def _many_runs(home):
    sizes = {}
    with server(home) as api:
        for done in range(AT_ONCE, RUNS + 1, AT_ONCE):
            make_due(api, home, range(1, AT_ONCE + 1), within=0)
            eventually(lambda done=done: count_runs(home, "status = 'completed'") == done, seconds=300)
            sizes[done] = resident(api)
    return _flat(f"Memory after {RUNS:,} runs", sizes[RUNS], f"{WARM_AFTER:,} runs", sizes[WARM_AFTER])


def _flat(work, size, earlier, earlier_size):
    return ratio(work, size, earlier, earlier_size, within=FLAT, shown=mib)


def _cpu_seconds(api):
    times = psutil.Process(api.process.pid).cpu_times()
    return times.user + times.system
