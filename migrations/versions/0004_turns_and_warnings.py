"""Turns get a table, and runs get warnings, the results of their checks and the path of their worktree."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

TIME = sa.DateTime(timezone=True)
# Release 0.1.0 split a prompt into events of this many characters.
EVENT_CHARACTERS = 65_536
BATCH = 1000


def upgrade() -> None:
    turn = op.create_table(
        "turn",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("cause", sa.String(32), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("reason", sa.String(32), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("started_at", TIME, nullable=True),
        sa.Column("finished_at", TIME, nullable=True),
        sa.Column("tokens", sa.BigInteger(), nullable=True),
        sa.Column("usd", sa.Float(), nullable=True),
        sa.Column("message", sa.String(), nullable=True),
        sa.Column("prompt", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name="fk_turn_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_turn"),
        sqlite_autoincrement=True,
    )
    is_open = sa.text("finished_at IS NULL")
    op.create_index("ix_turn_run_id", "turn", ["run_id"])
    op.create_index("ix_turn_open", "turn", ["run_id"], sqlite_where=is_open, postgresql_where=is_open)
    turns = _turns_in_sessions()
    while batch := list(islice(turns, BATCH)):
        op.bulk_insert(turn, batch)
    _queue_open_follow_ups()

    op.drop_index("ix_run_follow_up", "run")
    op.drop_column("run", "follow_up")
    op.drop_column("run", "follow_up_prompt")
    for name in ("waiting_for", "check_before", "check_result"):
        op.add_column("run", sa.Column(name, sa.String(32)))
    op.add_column("run", sa.Column("worktree", sa.String()))
    op.add_column("run", sa.Column("warnings", sa.Text()))
    op.add_column("run", sa.Column("notes_digest", sa.String()))
    op.execute("UPDATE run SET worktree = 'runs/' || id || '/worktree' WHERE base_commit IS NOT NULL")
    op.execute("UPDATE run SET check_result = 'failed' WHERE reason = 'check_failed'")
    op.execute("UPDATE run SET check_result = 'passed' WHERE checked")

    op.add_column("change", sa.Column("applied_to", sa.String()))
    op.add_column("change", sa.Column("applied_patch", sa.LargeBinary()))
    op.add_column("change", sa.Column("kept_patch", sa.LargeBinary()))


def _turns_in_sessions() -> Iterator[dict[str, Any]]:
    """Until now a turn left only its prompt, and a failed follow-up its cause, in the session."""
    query = sa.text(
        "SELECT run_id, kind, at, substr(text, 1, 2000) AS text, length(text) AS length, "
        "automation_id, status, "
        "reason, message, finished_at, tokens, usd FROM session_event JOIN run ON run.id = run_id "
        "WHERE kind IN ('prompt', 'failure') ORDER BY run_id, position"
    ).columns(at=TIME, finished_at=TIME)
    for _, events in groupby(op.get_bind().execute(query), key=lambda event: event.run_id):
        yield from _turns_of_run(list(events))


def _turns_of_run(events: list[Any]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    run, continues = events[0], False
    for event in events:
        if event.kind == "failure" and turns:
            turns[-1] |= {"status": "failed", "message": event.text, "finished_at": event.at}
        elif event.kind == "prompt" and not continues:
            is_repair = event.text.startswith("The check `") and event.at <= (run.finished_at or event.at)
            cause = "first" if not turns else "repair" if is_repair else "follow_up"
            if cause == "repair":
                turns[-1] |= {
                    "status": "failed",
                    "reason": "check_failed",
                    "message": None,
                    "finished_at": event.at,
                }
            turn = {"run_id": run.run_id, "cause": cause, "created_at": event.at, "started_at": event.at}
            # When a follow-up ended was not recorded.
            ending = {"status": "completed", "reason": None, "message": None, "finished_at": event.at}
            if cause != "follow_up" and run.automation_id is not None:
                ending = {name: getattr(run, name) for name in ending}
            turns.append(turn | ending | {"tokens": None, "usd": None})
        continues = event.kind == "prompt" and event.length == EVENT_CHARACTERS
    # Usage was kept only as the run's total.
    if len(turns) == 1:
        turns[0] |= {"tokens": run.tokens, "usd": run.usd}
    return turns


def _queue_open_follow_ups() -> None:
    # One that is running has put its prompt in the session already.
    op.execute(
        "DELETE FROM turn WHERE id IN (SELECT max(turn.id) FROM turn JOIN run ON run.id = run_id "
        "WHERE follow_up = 'running' AND (turn.cause = 'follow_up' OR automation_id IS NULL) GROUP BY run_id)"
    )
    op.execute(
        "INSERT INTO turn (run_id, cause, status, created_at, prompt) "
        "SELECT id, CASE WHEN session_id IS NULL THEN 'first' ELSE 'follow_up' END, follow_up, "
        "coalesce(finished_at, created_at), follow_up_prompt FROM run WHERE follow_up IS NOT NULL"
    )
