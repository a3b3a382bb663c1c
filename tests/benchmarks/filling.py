"""Data folders of any size, written with bulk SQL, and due times that need no wait for a full minute."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from app.core.definition import Definition
from app.store.opening import open_sqlite
from app.system.data_folder import DataFolder

TOPICS = ("digest", "triage", "audit", "changelog", "cleanup", "review", "report", "backup", "lint", "docs")

# Run number i. Automation 1 ran only at the very start, and one run in a hundred was stopped.
RUNS = """
WITH RECURSIVE numbers(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < :runs),
planned AS (
    SELECT i,
        CASE WHEN i <= 60 THEN 1 ELSE 2 + i % (:automations - 1) END AS owner,
        datetime('now', (-(:runs - i + 1) * :apart) || ' seconds') || '.000000' AS at,
        CASE WHEN i % 101 = 0 THEN 'cancelled' WHEN i % 13 = 0 THEN 'failed' ELSE 'completed' END AS status
    FROM numbers
)
INSERT INTO run (id, automation_id, cause, status, reason, created_at, due_at, started_at, finished_at,
    unread_since, checked, host, stop_requested, summary, output, config)
SELECT i, owner, 'schedule', status,
    CASE status WHEN 'failed' THEN 'agent_error' WHEN 'cancelled' THEN 'stopped' END, at, at, at, at,
    CASE WHEN i > :runs * 0.95 THEN at END, 0, 'local', 0, 'Three commits, none risky.',
    {answer}, (SELECT config FROM automation WHERE id = owner)
FROM planned
"""
ACTIVITY = """
INSERT INTO activity (at, run_id, automation_id, automation_name, kind, subject, decision, decided_by)
SELECT run.created_at, run.id, automation.id, automation.name, 'command', 'git log', 'allowed', 'level'
FROM run CROSS JOIN automation ON automation.id = run.automation_id
"""


def stored(moment):
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"


@contextmanager
def database(home):
    with closing(sqlite3.connect(DataFolder(home).database, timeout=60)) as connection, connection:
        yield connection


def fill(home, *, automations, runs=0, answer="'Three commits, none risky.'", **fields):
    """Daily automations that are next due in half a day, with a run for each day before."""
    folder, now = DataFolder(home), datetime.now(UTC)
    folder.create()
    open_sqlite(folder, now=now).close()
    with database(home) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        rows = [_automation(number, now, fields) for number in range(1, automations + 1)]
        db.executemany(
            "INSERT INTO automation (name, sort_name, config, next_run_at, created_at, updated_at, revision,"
            " enabled, trigger_kind, needs_review, failure_streak, notes)"
            " VALUES (:name, lower(:name), :config, :due, :now, :now, 1, 1, 'cron', 0, 0, '')",
            rows,
        )
        if runs:
            sizes = {"runs": runs, "automations": automations, "apart": 86_400 // automations}
            db.execute(RUNS.format(answer=answer), sizes)
            db.execute(ACTIVITY)
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")
    return home


def make_due(api, home, ids, *, within):
    """Move these automations' next run to so many seconds from now, and return that moment."""
    due = datetime.now(UTC) + timedelta(seconds=within)
    with database(home) as db:
        db.executemany("UPDATE automation SET next_run_at = ? WHERE id = ?", [(stored(due), i) for i in ids])
    # Any edit makes the scheduler look at the due times again.
    api.patch(f"/automations/{ids[0]}", json={"name": f"Due at {due}"}).raise_for_status()
    return due


def count_runs(home, condition, *values):
    with database(home) as db:
        return db.execute(f"SELECT count(*) FROM run WHERE {condition}", values).fetchone()[0]


def _automation(number, now, fields):
    due = (now + timedelta(hours=12)).replace(second=0, microsecond=0)
    name = f"Nightly {TOPICS[number % len(TOPICS)]} {number:05}"
    trigger = {"kind": "cron", "expression": f"{due.minute} {due.hour} * * *", "zone": "UTC"}
    usual = {"name": name, "prompt": f"echo {name}", "agent": "script", "enabled": True, "trigger": trigger}
    config = Definition.read(usual | fields).model_dump_json()
    return {"name": name, "config": config, "due": stored(due), "now": stored(now)}
