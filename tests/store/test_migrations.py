import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import create_engine, text

from app.store import runs, schema
from app.store.tables import Watch


@pytest.mark.both_databases
def test_old_cursors_keep_their_places_and_repeat_no_review_comment(dawnrun, ctx):
    place = {"since": "2020-01-01T00:00:00Z", "seen": {}, "etag": "e", "heads": {}}
    first, second, unread = (dawnrun.create() for _ in range(3))
    cursors = {
        first.id: {"openings": place, "review_comments": place},
        second.id: {"review_comments": place | {"dated_by_review": False}},
    }
    with ctx.db.write() as tx:
        for each in (first, second):
            runs.add(tx, each, "event", now=datetime(2021, 1, 1, tzinfo=UTC))
        tx.execute(text("ALTER TABLE github_watch DROP COLUMN is_refused"))
        tx.execute(text("ALTER TABLE github_watch RENAME COLUMN positions TO cursor"))
        for each in (first.id, second.id, unread.id):
            cursor = json.dumps({"repository": "a/b", "marks": cursors[each]}) if each in cursors else None
            tx.execute(
                text("INSERT INTO github_watch (automation_id, cursor) VALUES (:id, :cursor)"),
                {"id": each, "cursor": cursor},
            )
        tx.execute(text("UPDATE alembic_version SET version_num = '0012'"))
        schema.upgrade(tx.connection(), "0013")

    assert [watch.positions for watch in dawnrun.all(Watch)] == [
        {"openings": place, "review_comments": place | {"since": "2021-01-01T00:00:00+00:00"}},
        {"review_comments": place},
        {},
    ]


def test_each_run_that_waits_or_works_gets_its_open_turn(tmp_path):
    wait = {"reason": "agent_error", "message": "Away.", "waiting_for": "network", "give_up_at": None}
    wait |= dict.fromkeys(("since", "retry_at"), "2027-01-08T12:00:00Z")
    with create_engine(f"sqlite:///{tmp_path}/old.db").begin() as db:
        schema.upgrade(db, "0012")
        for status in ("pending", "pending", "pending", "running", "completed"):
            row = "'schedule', :status, '2027-01-08', 0, 'local', 0, '', '{}'"
            columns = "cause, status, created_at, checked, host, stop_requested, summary, config"
            db.execute(text(f"INSERT INTO run ({columns}) VALUES ({row})"), {"status": status})
        for run, resumptions in ((2, 0), (3, 1)):
            add_row(
                db, "turn", run_id=run, cause="first", status="failed", created_at="2027", finished_at="2027"
            )
            facts = {"wait": json.dumps(wait | {"resumptions": resumptions}), "retry_at": "2027-01-09"}
            add_row(db, "postponement", run_id=run, seconds_left=60, **facts)

        schema.upgrade(db, "0016")

        turns = db.execute(
            text("SELECT run_id, cause, status, not_before FROM turn WHERE finished_at IS NULL")
        )
        assert sorted(turns) == [
            (1, "first", "pending", None),
            (2, "first", "pending", "2027-01-09"),
            (3, "resume", "pending", "2027-01-09"),
            (4, "first", "running", None),
        ]


def add_row(db, table, **values):
    db.execute(text(f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"), values)
