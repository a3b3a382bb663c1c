"""Writes to GitHub, and alerts to each address, are stored until they are delivered."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "github_write",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("repository", sa.String(), nullable=False),
        sa.Column("pushed_by", sa.String(), nullable=True),
        sa.Column("by_hand", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("send_at", TIME, nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("claimed_by", sa.String(), nullable=True),
        sa.Column("sent_at", TIME, nullable=True),
        sa.Column("earlier_tasks", sa.Text(), nullable=True),
        sa.Column("waiting_for", sa.String(32), nullable=True),
        sa.Column("failure", sa.String(), nullable=True),
        sa.Column("failure_status", sa.Integer(), nullable=True),
        sa.Column("url", sa.String(), nullable=True),
        sa.Column("note", sa.String(), nullable=True),
        sa.Column("content", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name="fk_github_write_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_github_write"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_github_write_run_id", "github_write", ["run_id"])
    op.create_index("ix_github_write_state", "github_write", ["state"])
    op.add_column("github_task", sa.Column("handed_over_at", TIME))

    with op.batch_alter_table("alert") as alert:
        alert.alter_column("automation_id", existing_type=sa.Integer(), nullable=True)
        alert.alter_column("run_id", existing_type=sa.Integer(), nullable=True)
    # An alert that is still unsent needs nothing: it gets its deliveries when it is due.
    op.create_table(
        "alert_delivery",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("address", sa.String(), nullable=False),
        sa.Column("send_at", TIME, nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("is_being_sent", sa.Boolean(), nullable=False),
        sa.Column("failure", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(
            ["alert_id"], ["alert.id"], name="fk_alert_delivery_alert_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_alert_delivery"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_alert_delivery_alert_id", "alert_delivery", ["alert_id"])
