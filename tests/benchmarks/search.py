"""Searches of 1,000,000 answers and as many activity entries, beside the idle dashboard."""

from tests.benchmarks.filling import fill
from tests.benchmarks.measuring import Row, ms, server, side_by_side

RUNS = 1_000_000
# SQL for the answer of run number i.
ANSWER = (
    "'Checked module' || (i % 1000) || ' at c' || i || ': '"
    " || CASE i % 10 WHEN 0 THEN 'a flaky test in src/app.py.' ELSE 'none risky.' END"
)
# In turn: every answer, a tenth, a thousandth, one, none, two words, a path, a word's start and a name.
WORDS = (
    "checked",
    "flaky",
    "module421",
    "c654321",
    "absent",
    "flaky module420",
    "src/app.py",
    "ris",
    "triage",
)

SEARCHES = {
    "answers": [f"/?q={words}{depth}" for words in WORDS for depth in ("", f"&cursor={RUNS // 2}")],
    "activity entries": [f"/activity?text={words}" for words in ("git", "00042", "absent")],
}


def measure(folder):
    with server(fill(folder / "data", automations=1_000, runs=RUNS, answer=ANSWER)) as api:
        for what, paths in SEARCHES.items():
            pairs = [side_by_side((api, path), (api, "/"), times=11) for path in paths]
            search, idle = max(pairs, key=lambda pair: pair[0] / pair[1])
            yield Row(
                f"Search of {RUNS:,} {what}, worst of {len(paths)}",
                "within 3×",
                f"{ms(search)} ({search / idle:.1f}×)",
                f"dashboard: {ms(idle)}",
                search <= 3 * idle,
            )
