"""All work waits as a turn, and what release 0.1.0 stored differently is brought up to date."""

import json

import sqlalchemy as sa
from alembic import op
from pydantic import TypeAdapter

from app.core.diffs.listing import PatchFile, list_files

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("run", sa.Column("variables", sa.Text(), nullable=True))
    op.add_column("turn", sa.Column("not_before", sa.DateTime(timezone=True), nullable=True))
    op.add_column("turn", sa.Column("wait", sa.Text(), nullable=True))
    op.add_column("turn", sa.Column("seconds_left", sa.Float(), nullable=True))
    _queue_active_runs(op.get_bind())
    op.drop_table("postponement")

    op.execute(
        "UPDATE run SET refusals = '[' || refusal || ']' WHERE refusal IS NOT NULL AND refusals IS NULL"
    )
    op.drop_column("run", "refusal")
    op.execute(
        "UPDATE run SET tip_commit = (SELECT tip FROM github_task WHERE run_id = run.id) "
        "WHERE id IN (SELECT run_id FROM github_task)"
    )
    op.drop_column("github_task", "tip")
    _list_files(op.get_bind())


def _queue_active_runs(db: sa.Connection) -> None:
    """Gives each run that waits or works on one of Dawnrun's hosts an open turn."""
    lacking = db.execute(
        sa.text(
            "SELECT id, wait FROM run LEFT JOIN postponement ON run_id = id "
            "WHERE status IN ('pending', 'running') AND coalesce(executor, '') NOT IN ('github', 'outbox') "
            "AND id NOT IN (SELECT run_id FROM turn WHERE finished_at IS NULL) ORDER BY id"
        )
    )
    for run_id, wait in lacking.all():
        run = {"run": run_id}
        resumes = bool(wait and json.loads(wait)["resumptions"])
        reopen = (
            "UPDATE turn SET status = (SELECT status FROM run WHERE id = :run), reason = NULL, "
            "message = NULL, finished_at = NULL WHERE id = (SELECT max(id) FROM turn WHERE run_id = :run)"
        )
        if resumes or not db.execute(sa.text(reopen), run).rowcount:
            add = (
                "INSERT INTO turn (run_id, cause, status, created_at) "
                "SELECT id, :cause, status, created_at FROM run WHERE id = :run"
            )
            db.execute(sa.text(add), run | {"cause": "resume" if resumes else "first"})
    op.execute(
        "UPDATE turn SET (not_before, wait, seconds_left) = "
        "(SELECT retry_at, wait, seconds_left FROM postponement WHERE run_id = turn.run_id) "
        "WHERE finished_at IS NULL"
    )


def _list_files(db: sa.Connection) -> None:
    as_json = TypeAdapter(tuple[PatchFile, ...]).dump_json
    for run_id in db.scalars(sa.text('SELECT run_id FROM "change" WHERE listing IS NULL')).all():
        patch = db.scalar(sa.text('SELECT patch FROM "change" WHERE run_id = :run'), {"run": run_id})
        listing = {"run": run_id, "listing": as_json(list_files(bytes(patch))).decode()}
        db.execute(sa.text('UPDATE "change" SET listing = :listing WHERE run_id = :run'), listing)
