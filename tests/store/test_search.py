from contextlib import closing

import pytest
from sqlalchemy import event, text

from app.automations import preferences
from app.core.runs.statuses import Cause, Status
from app.core.text.search import passage
from app.maintenance import housekeeping
from app.store import activity, history, runs, schema, search
from app.store.activity import ActivityFilter
from app.store.history import RunFilter
from app.store.search import MOST_ENDINGS
from app.store.sqlite import Sqlite
from app.store.tables import Automation, Run
from tests.support.fake_agent import script

REPORT = """echo '{"key": "k", "severity": "low", "title": "Socket left open"}' >> $DAWNRUN_FINDINGS_FILE"""


def answered(ctx, automation, answer, status=Status.COMPLETED):
    with ctx.db.write() as tx:
        run = runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now(), status=status)
        run.output, run.finished_at = answer, ctx.clock.now()
    return run.id


def found(db, typed, **narrowed):
    with db.read() as tx:
        return history.newest_ids(tx, RunFilter(text=typed, **narrowed), cursor=None, limit=50).items


@pytest.mark.both_databases
def test_what_is_typed_is_words_and_never_syntax(dawnrun, ctx):
    audit = dawnrun.create(name="Audit")
    leak = answered(ctx, audit, "Two **leaks** in src/pool.py — it’s CVE-2026-1234, not résumé.")
    other = answered(ctx, audit, "Nothing near the pool, or under 100% load.")
    expected = {
        "POOL": [other, leak],
        "leak pool": [leak],
        "src/pool.py": [leak],
        "cve-2026-1234 résumé it's": [leak],
        "eaks": [],
        "leaks OR load": [],
        "NOT leaks": [leak],
        "NEAR(the pool)": [other],
        '"leaks': [leak],
        "-leaks* ^two": [leak],
        "output:leaks": [],
        "!leaks & (two | 'in'):* \\": [leak],
        "100%": [other],
        "% _ * \" '": [],
    }

    assert {typed: found(ctx.db, typed) for typed in expected} == expected


@pytest.mark.both_databases
def test_names_answers_and_findings_are_searched_together_page_after_page(dawnrun, ctx):
    named, plain = dawnrun.create(name="Socket watch"), dawnrun.create(name="Digest")
    by_name = answered(ctx, named, None)
    by_answer = answered(ctx, plain, "A socket leaks.", Status.FAILED)
    by_finding = dawnrun.run_now(dawnrun.create(REPORT, name="Scan")).id
    answered(ctx, plain, "Nothing.")

    with ctx.db.read() as tx:
        first = history.newest_ids(tx, RunFilter(text="socket"), cursor=None, limit=1)
        rest = history.newest_ids(tx, RunFilter(text="socket"), cursor=first.next, limit=2)
        passages = search.passages(tx, [by_name, by_answer, by_finding], "socket")

    assert (first.items, rest.items, rest.next) == ([by_finding], [by_answer, by_name], None)
    assert found(ctx.db, "socket", status=Status.FAILED) == [by_answer]
    assert found(ctx.db, "socket", automation_id=plain.id) == [by_answer]
    assert passages.keys() == {by_answer, by_finding}
    assert passages[by_finding][:2] == (("Low: ", False), ("Socket", True))


@pytest.mark.both_databases
def test_the_index_follows_edits_retention_deletion_and_a_backup(dawnrun, ctx, tmp_path):
    kept, deleted = dawnrun.create(name="Kept"), dawnrun.create(name="Deleted")
    answered(ctx, kept, "An old leak.")
    ctx.clock.sleep(days=40)
    edited, _ = answered(ctx, kept, "A draft."), answered(ctx, deleted, "Another leak.")
    preferences.change(ctx, retention_days=30)

    with ctx.db.write() as tx:
        tx.get(Run, edited).output = "A leak."
        tx.delete(tx.get(Automation, deleted.id))
    housekeeping.clean_up(ctx)
    ctx.db.back_up(tmp_path / "copy.db")

    with closing(Sqlite(tmp_path / "copy.db")) as copy:
        assert found(ctx.db, "leak") == found(copy, "leak") == [edited]
        assert found(ctx.db, "draft") == []
        with copy.read() as tx:
            assert tx.scalars(text("SELECT rowid FROM run_words('leak')")).all() == [edited]


@pytest.mark.both_databases
def test_runs_from_before_the_index_are_found(dawnrun, ctx):
    old = answered(ctx, dawnrun.create(), "2 broken")
    with ctx.db.write() as tx:
        for table in ("run", "finding", "activity"):
            if isinstance(ctx.db, Sqlite):
                tx.execute(text(f"DROP TABLE {table}_words_vocabulary"))
                tx.execute(text(f"DROP TABLE {table}_words"))
                for change in ("insert", "update", "delete"):
                    tx.execute(text(f"DROP TRIGGER {table}_words_{change}"))
            else:
                tx.execute(text(f"DROP INDEX {table}_words"))
        tx.execute(text("UPDATE alembic_version SET version_num = '0009'"))
        schema.upgrade(tx.connection(), "0010")

    assert found(ctx.db, "broken") == [old]


@pytest.mark.both_databases
def test_a_failed_run_is_found_by_any_word_that_it_shows_also_from_before_the_upgrade(dawnrun, ctx):
    # No prompt holds its word whole.
    long = r"printf 'plat%s \033[31mwal%s\n' ypus rus; yes . | head -c 400000; printf 'ott%s\n.\n' er; false"
    steps = script({"run": "ls wombat"}, {"error": "No credit", "code": -32603})
    failed = {
        "platypus walrus otter": dawnrun.create(long),
        "narwhal": dawnrun.create(check_command="printf 'nar%s\n.\n' whal; false"),
        "wombat credit": dawnrun.create(steps, agent="fake"),
    }
    expected = {typed: [dawnrun.run_now(automation).id] for typed, automation in failed.items()}
    assert {typed: found(ctx.db, typed) for typed in expected} == expected

    with ctx.db.write() as tx:
        assert ("narwhal", True) in search.passages(tx, expected["narwhal"], "narwhal")[2]
        tx.execute(text("UPDATE run SET failure_text = NULL"))
        tx.execute(text("ALTER TABLE run RENAME COLUMN failure_text TO unused"))
        tx.execute(text("UPDATE alembic_version SET version_num = '0018'"))
        schema.upgrade(tx.connection(), "0019")
    assert {typed: found(ctx.db, typed) for typed in expected} == expected


@pytest.mark.both_databases
def test_every_search_begins_at_its_index(dawnrun, ctx):
    dawnrun.run_now(dawnrun.create(name="Nightly audit", check_command="true && git --version"))
    asked = []
    with ctx.db.read() as tx:
        connection, is_sqlite = tx.connection(), isinstance(ctx.db, Sqlite)
        if not is_sqlite:
            # In a table of one row, anything is cheaper than an index.
            connection.exec_driver_sql("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
        event.listen(connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        history.newest_ids(tx, RunFilter(text="leak"), cursor=None, limit=50)
        entries = activity.entries(tx, ActivityFilter(text="audit git --vers"), cursor=None, limit=50).items
        explain = "EXPLAIN QUERY PLAN" if is_sqlite else "EXPLAIN"
        plans = str(
            [connection.exec_driver_sql(f"{explain} {sql}", values).all() for sql, values in asked[:]]
        )
        assert activity.entries(tx, ActivityFilter(text="&&"), cursor=None, limit=50).items == entries

    assert [entry.subject for entry in entries] == ["true && git --version"]
    step = "SCAN {}_words VIRTUAL TABLE" if is_sqlite else "Index Scan on {}_words"
    assert all(step.format(table) in plans for table in ("run", "finding", "activity")), plans


@pytest.mark.both_databases
def test_the_start_of_a_word_finds_it_however_many_ways_it_can_end(dawnrun, ctx):
    automation = dawnrun.create()
    ids = [answered(ctx, automation, f"In lib/module{number}.") for number in range(2 * MOST_ENDINGS)]

    assert found(ctx.db, "lib/Mod") == ids[::-1]
    assert found(ctx.db, "lib/Module1") == [*ids[19:9:-1], ids[1]]


def test_a_passage_is_cut_around_the_first_match():
    words = passage("word " * 100 + "It **leaks**.\n\n" + "more " * 100, "leak")

    assert [part for part, is_match in words if is_match] == ["leaks"]
    assert (words[0][0][:5], words[0][0][-3:], words[-1][0][-1]) == ("…word", "It ", "…")
