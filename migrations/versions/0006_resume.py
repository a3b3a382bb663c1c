"""Runs can wait for another attempt, and outages are recorded."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("run", sa.Column("tip_commit", sa.String(), nullable=True))
    op.create_table(
        "postponement",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("retry_at", TIME, nullable=False),
        sa.Column("wait", sa.Text(), nullable=False),
        sa.Column("seconds_left", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name="fk_postponement_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", name="pk_postponement"),
    )
    op.create_table(
        "ongoing_outage",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("held_until", TIME, nullable=True),
        sa.Column("reported_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(
            ["automation_id"], ["automation.id"], name="fk_ongoing_outage_automation_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("automation_id", name="pk_ongoing_outage"),
    )
