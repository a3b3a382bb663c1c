import pytest
from sqlalchemy import event

from app.core.runs.statuses import Cause, Status
from app.store import automations, history, runs
from app.store.history import RunFilter


def add_run(ctx, automation, status):
    with ctx.db.write() as tx:
        run = runs.add(tx, automation, Cause.MANUAL, now=ctx.clock.now())
        run.status = status
    return run.id


@pytest.mark.both_databases
def test_a_name_and_a_status_narrow_history_together_page_after_page(dawnrun, ctx):
    owners = [dawnrun.create(name=name) for name in ("Daily digest", "Triage", "Weekly digest")]
    failed = [add_run(ctx, owner, Status.FAILED) for owner in owners * 2]
    add_run(ctx, owners[0], Status.COMPLETED)
    wanted = RunFilter(status=Status.FAILED, name="DIGEST")

    with ctx.db.read() as tx:
        first = history.newest_ids(tx, wanted, cursor=None, limit=3)
        second = history.newest_ids(tx, wanted, cursor=first.next, limit=3)

    assert (first.items, second.items, second.next) == ([failed[5], failed[3], failed[2]], [failed[0]], None)


def test_a_name_and_a_status_are_looked_up_in_one_index(ctx):
    asked = []
    with ctx.db.read() as tx:
        event.listen(tx.connection(), "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        history.newest_ids(tx, RunFilter(status=Status.FAILED, name="rare"), cursor=None, limit=50)
        [(statement, values)] = asked
        plan = tx.connection().exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all()

    assert "ix_run_automation_id_status_id" in str(plan)


@pytest.mark.both_databases
@pytest.mark.parametrize("limit", [1, 2, 3, 9])
def test_enabled_automations_are_listed_first_and_each_kind_by_name(dawnrun, ctx, limit):
    for name, enabled in (("d", True), ("c", False), ("B", True), ("a", False)):
        dawnrun.create(name=name, enabled=enabled)

    with ctx.db.read() as tx:
        assert [each.name for each in automations.listed(tx, limit=limit)] == ["B", "d", "a", "c"][:limit]
