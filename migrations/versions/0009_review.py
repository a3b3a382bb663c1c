"""A change lists its files and takes comments, and an automation can have a lasting branch."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("run", sa.Column("base_branch_commit", sa.String(), nullable=True))
    op.add_column("change", sa.Column("is_split", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("change", sa.Column("was_there", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("change", sa.Column("version", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("change", sa.Column("listing", sa.Text(), nullable=True))
    op.create_table(
        "review_comment",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("file_id", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("side", sa.String(32), nullable=False),
        sa.Column("start_line", sa.Integer(), nullable=False),
        sa.Column("line", sa.Integer(), nullable=False),
        sa.Column("quote", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_review_comment"),
        sa.ForeignKeyConstraint(["run_id"], ["run.id"], name="fk_review_comment_run_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_review_comment_run_id", "review_comment", ["run_id"])
    op.create_table(
        "lasting_branch",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("automation_id", name="pk_lasting_branch"),
        sa.ForeignKeyConstraint(
            ["automation_id"], ["automation.id"], name="fk_lasting_branch_automation_id", ondelete="CASCADE"
        ),
    )
