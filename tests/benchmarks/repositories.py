"""The Repositories view with 100 repositories and a year of nights, beside the idle dashboard."""

import json

from tests.benchmarks.filling import database, fill
from tests.benchmarks.inbox import ADD_FINDINGS
from tests.benchmarks.measuring import Row, ms, server, side_by_side

REPOSITORIES, AUTOMATIONS, RUNS, FINDINGS = 100, 300, 100_000, 1_000
EVIDENCE = {"per_test": True, "passing": 400, "still_failing": ["a"], "errors": {"a": "A traceback. " * 100}}

# Each repository has three automations. One checks the base, and another is the updater.
STATEMENTS = f"""
UPDATE automation SET workspace = '/code/project-' || (id % {REPOSITORIES});
UPDATE run SET unread_since = NULL;
UPDATE run SET check_before = IIF(id % 7, 'passed', 'failed') WHERE automation_id > 200;
UPDATE run SET config = json_set(config, '$.name', 'Run ' || id, '$.agent', IIF(id % 2, 'updater', 'script'))
    WHERE id > {RUNS - 2 * REPOSITORIES};
INSERT INTO run_evidence SELECT id, '{json.dumps(EVIDENCE)}' FROM run WHERE check_before IS NOT NULL;
INSERT INTO change (run_id, state, files, insertions, deletions, patch, is_split, version)
    SELECT id, 'awaiting_review', 1, 1, 1, x'', 0, 0 FROM run WHERE id > {RUNS - 2 * REPOSITORIES};
UPDATE finding SET unread_since = NULL, key = CASE id % 7
    WHEN 0 THEN 'test:' WHEN 1 THEN 'flaky:' WHEN 2 THEN 'update:' ELSE '' END || key;
"""


def measure(folder):
    idle = fill(folder / "idle", automations=50, runs=1_000)
    full = fill(folder / "full", automations=AUTOMATIONS, runs=RUNS)
    with database(idle) as db:
        db.execute("UPDATE run SET unread_since = NULL")
    with database(full) as db:
        db.execute(ADD_FINDINGS, {"findings": FINDINGS, "runs": RUNS, "body": "The evidence. " * 40})
        db.executescript(STATEMENTS)
    with server(idle) as baseline, server(full) as api:
        rows = api.read("/repositories")["items"]
        assert len(rows) == REPOSITORIES and all(row["tests"] and row["nights"][0]["outcome"] for row in rows)
        dashboard, seconds = side_by_side((baseline, "/"), (api, "/repositories"))
        yield Row(
            f"Repositories, {REPOSITORIES} of them with {RUNS:,} runs",
            "within 3×",
            f"{ms(seconds)} ({seconds / dashboard:.1f}×)",
            f"the idle dashboard: {ms(dashboard)}",
            seconds <= 3 * dashboard,
        )
