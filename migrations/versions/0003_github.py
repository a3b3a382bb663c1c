"""Repository events, cloud automations and the cloud agent's tasks."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "github_watch",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("cursor", sa.JSON(), nullable=True),
        sa.Column("problem", sa.String(), nullable=True),
        _belongs_to("automation", "github_watch"),
        sa.PrimaryKeyConstraint("automation_id", name="pk_github_watch"),
    )
    op.create_table(
        "github_arrival",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sa.Column("event", sa.Text(), nullable=False),
        _belongs_to("automation", "github_arrival"),
        _belongs_to("run", "github_arrival"),
        sa.PrimaryKeyConstraint("id", name="pk_github_arrival"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_github_arrival_automation_id", "github_arrival", ["automation_id"])
    op.create_index("ix_github_arrival_run_id_automation_id", "github_arrival", ["run_id", "automation_id"])
    op.create_table(
        "github_own_change",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("repository", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("change", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_github_own_change"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_github_own_change_repository", "github_own_change", ["repository"])
    op.create_table(
        "github_automation",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("repository", sa.String(), nullable=False),
        sa.Column("github_id", sa.String(), nullable=False),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("other_triggers", sa.JSON(), nullable=False),
        sa.Column("problem", sa.String(), nullable=True),
        _belongs_to("automation", "github_automation"),
        sa.PrimaryKeyConstraint("automation_id", name="pk_github_automation"),
        sa.UniqueConstraint("repository", "github_id", name="uq_github_automation_repository_github_id"),
    )
    op.create_table(
        "github_task",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("repository", sa.String(), nullable=False),
        sa.Column("task_id", sa.String(), nullable=True),
        sa.Column("issue_number", sa.Integer(), nullable=True),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("branch", sa.String(), nullable=True),
        sa.Column("branch_url", sa.String(), nullable=True),
        sa.Column("pull_number", sa.Integer(), nullable=True),
        sa.Column("pull_url", sa.String(), nullable=True),
        sa.Column("tip", sa.String(), nullable=True),
        _belongs_to("run", "github_task"),
        sa.PrimaryKeyConstraint("run_id", name="pk_github_task"),
    )
    op.create_index("ix_github_task_task_id", "github_task", ["task_id"])


def _belongs_to(owner: str, table: str) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{owner}_id"
    return sa.ForeignKeyConstraint([f"{owner}_id"], [f"{owner}.id"], name=name, ondelete="CASCADE")
