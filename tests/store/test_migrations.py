import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import text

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
