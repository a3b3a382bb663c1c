"""Pages with 1,000 automations and 1,000,000 runs, beside the same pages with 50 and 1,000."""

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import Row, ms, server, side_by_side

SMALL = {"automations": 50, "runs": 1_000}
LARGE = {"automations": 1_000, "runs": 1_000_000}

# In turn: every automation, a tenth of them, one, one that last ran long ago, and none.
NAMES = ("nightly", "triage", "00042", "00001", "nothing")
# In turn: most runs, a few, and none.
STATUSES = ("completed", "cancelled", "skipped")
FILTERS = [f"name={name}&status={status}" for name in ("", *NAMES) for status in ("", *STATUSES)]

PAGES = {
    "Dashboard": ["/"],
    "History, any filter and depth": [
        f"/?{wanted}{depth}" for wanted in FILTERS for depth in ("", "&cursor={middle}", "&cursor=200")
    ],
    "One automation's History": ["/automations/1", "/automations/1?status=failed&cursor={middle}"],
    "A run's page": ["/runs/{run}", "/runs/{run}/changes", "/runs/{run}/activity"],
    "Inbox": ["/inbox"],
    "Timeline": ["/timeline"],
    "Activity": [
        "/activity",
        "/activity?kind=command&cursor={middle}",
        "/activity?kind=command&decision=denied",
    ],
    "The other views": [
        *("/findings", "/repositories", "/settings", "/plugins", "/hosts", "/chat", "/palette"),
        *("/automations/new", "/automations/2/edit", "/automations/2/notes"),
    ],
}


def measure(folder):
    homes = fill(folder / "small", **SMALL), fill(folder / "large", **LARGE)
    with server(homes[0]) as small, server(homes[1]) as large:
        sites = [(small, _places(small, SMALL)), (large, _places(large, LARGE))]
        for work, paths in PAGES.items():
            pairs = [
                side_by_side(*((api, path.format(**places)) for api, places in sites), times=11)
                for path in paths
            ]
            yield _row(work, pairs)


def _places(api, size):
    return {"run": api.run_now({"id": 2})["id"], "middle": size["runs"] // 2}


def _row(work, pairs):
    baseline, slowest = max(pairs, key=lambda pair: pair[1])
    ratio = max(large / small for small, large in pairs)
    several = len(pairs) > 1
    return Row(
        f"{work}, {LARGE['runs']:,} runs" + (f", worst of {len(pairs)}" if several else ""),
        "within 2×",
        f"{ms(slowest)} ({'at most ' if several else ''}{ratio:.1f}×)",
        f"{SMALL['runs']:,} runs: {ms(baseline)}",
        ratio <= 2,
    )
