"""The Inbox with 50,000 unread runs and 10,000 findings, beside the dashboard with nothing unread."""

from datetime import UTC, datetime, timedelta

from tests.benchmarks.filling import database, fill, stored
from tests.benchmarks.measuring import Row, ms, server, side_by_side

AUTOMATIONS, RUNS, UNREAD, FINDINGS = 1_000, 100_000, 50_000, 10_000
AWAY = timedelta(days=3)

# A hundred automations have a hundred findings each, and none has been read.
ADD_FINDINGS = """
WITH RECURSIVE numbers(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < :findings),
planned AS (
    SELECT i, CASE WHEN i % 17 = 0 THEN 'high' WHEN i % 3 = 0 THEN 'medium' ELSE 'low' END AS severity
    FROM numbers
)
INSERT INTO finding (automation_id, key, state, severity, peak, unread_since, news, news_run_id,
    first_seen_at, last_seen_at, last_run_id, times_seen, title, path, line, body)
SELECT 2 + i % 100, 'key ' || i, 'open', severity, severity, run.created_at, 'new', run.id,
    run.created_at, run.created_at, run.id, 1, 'A refund is charged twice', 'src/pay.py', i, :body
FROM planned CROSS JOIN run ON run.id = :runs - i
"""
PAGES = {
    "Inbox": "/inbox",
    "Inbox with two rows unfolded": "/inbox?unfold=findings:2&unfold=answers:{newest}",
    "Inbox through the API": "/api/v1/inbox",
    "Findings": "/findings",
}


def measure(folder):
    idle = fill(folder / "idle", automations=50, runs=1_000)
    full = fill(folder / "full", automations=AUTOMATIONS, runs=RUNS)
    with database(idle) as db:
        db.execute("UPDATE run SET unread_since = NULL")
    with database(full) as db:
        db.execute("UPDATE run SET unread_since = finished_at WHERE id > ?", (RUNS - UNREAD,))
        db.execute(ADD_FINDINGS, {"findings": FINDINGS, "runs": RUNS, "body": "The evidence. " * 40})
        db.execute("INSERT INTO bookmark VALUES ('last_look', ?)", (stored(datetime.now(UTC) - AWAY),))
    with server(idle) as baseline, server(full) as api:
        assert api.read("/inbox")["unread"] == UNREAD + FINDINGS
        newest = api.read("/inbox", section="answers")["items"][0]["automation_id"]
        for work, path in PAGES.items():
            dashboard, seconds = side_by_side((baseline, "/"), (api, path.format(newest=newest)))
            yield Row(
                f"{work}, {UNREAD:,} unread runs and {FINDINGS:,} findings",
                "within 3×",
                f"{ms(seconds)} ({seconds / dashboard:.1f}×)",
                f"the idle dashboard: {ms(dashboard)}",
                seconds <= 3 * dashboard,
            )
