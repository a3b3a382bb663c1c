"""The server's resident memory: idle, over 10,000 runs, and over a session that prints 200 MB."""

import time

import psutil

from app.core.limits import MIB
from tests.benchmarks.filling import count_runs, fill, make_due
from tests.benchmarks.measuring import Row, ms, page_seconds, server, side_by_side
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
        size, bare_size = _resident(api), _resident(bare)
    yield Row("Memory, idle", "under 120 MiB", _mib(size), f"bare app: {_mib(bare_size)}", size < 120 * MIB)
    yield Row("CPU, idle", "under 0.5% of a core", f"{cpu:.2%}", f"bare app: {bare_cpu:.2%}", cpu < 0.005)


def _long_session(home):
    with server(home) as api:
        (short, short_peak), (long, long_peak) = (_printing(api, megabytes) for megabytes in (20, 200))
        small, large = side_by_side(*((api, f"/runs/{run['id']}") for run in (short, long)))
    yield _flat("Memory, peak over a 200 MB session", long_peak, "20 MB", short_peak)
    measured = f"{ms(large)} ({large / small:.1f}×)"
    met = large <= 2 * small and large < 0.05
    yield Row("That session's page", "within 2×; under 50 ms", measured, f"20 MB: {ms(small)}", met)


def _printing(api, megabytes):
    """The finished run, and the most memory that the server held meanwhile."""
    run = api.start(api.create(f"yes 'One more line of a very long build log' | head -c {megabytes}000000"))
    sizes = []

    def finished():
        sizes.append(_resident(api))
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
            sizes[done] = _resident(api)
    return _flat(f"Memory after {RUNS:,} runs", sizes[RUNS], f"{WARM_AFTER:,} runs", sizes[WARM_AFTER])


def _flat(work, size, earlier, earlier_size):
    measured = f"{_mib(size)} ({size / earlier_size - 1:+.0%})"
    met = size <= FLAT * earlier_size
    return Row(work, f"flat: within {FLAT - 1:.0%}", measured, f"{earlier}: {_mib(earlier_size)}", met)


def _resident(api):
    return psutil.Process(api.process.pid).memory_info().rss


def _cpu_seconds(api):
    times = psutil.Process(api.process.pid).cpu_times()
    return times.user + times.system


def _mib(size):
    return f"{size / MIB:.0f} MiB"
