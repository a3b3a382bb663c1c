"""Findings get tables, runs say why they are unread, and the Inbox gets its bookmarks and Undo."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

TIME = sa.DateTime(timezone=True)
IS_UNREAD = sa.text("unread_since IS NOT NULL")


def upgrade() -> None:
    _add_findings()
    op.create_table(
        "bookmark",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_bookmark"),
    )
    op.create_table(
        "undo",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("runs", sa.Text(), nullable=False),
        sa.Column("findings", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_undo"),
        sqlite_autoincrement=True,
    )
    op.add_column("run", sa.Column("unread_for", sa.String(32), nullable=True))
    op.execute(
        "UPDATE run SET unread_for = 'warnings' WHERE unread_since IS NOT NULL AND warnings IS NOT NULL"
    )
    _index_unread("ix_run_inbox", "run", "unread_for", "status", "automation_id", "id", "unread_since")
    op.create_index("ix_run_finished_at", "run", ["finished_at"])


def _add_findings() -> None:
    op.create_table(
        "finding",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("severity", sa.String(32), nullable=False),
        sa.Column("peak", sa.String(32), nullable=False),
        sa.Column("unread_since", TIME, nullable=True),
        sa.Column("news", sa.String(32), nullable=False),
        sa.Column("news_run_id", sa.Integer(), nullable=False),
        sa.Column("first_seen_at", TIME, nullable=False),
        sa.Column("last_seen_at", TIME, nullable=False),
        sa.Column("last_run_id", sa.Integer(), nullable=False),
        sa.Column("times_seen", sa.Integer(), nullable=False),
        sa.Column("closed_at", TIME, nullable=True),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=True),
        sa.Column("line", sa.Integer(), nullable=True),
        sa.Column("url", sa.String(), nullable=True),
        sa.Column("body", sa.String(), nullable=False),
        _belongs_to("automation", table="finding"),
        sa.PrimaryKeyConstraint("id", name="pk_finding"),
        sa.UniqueConstraint("automation_id", "key", name="uq_finding_automation_id_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_finding_state_unread_since", "finding", ["state", "unread_since"])
    _index_unread(
        "ix_finding_unread", "finding", "automation_id", "severity", "unread_since", "news_run_id", "id"
    )
    op.create_table(
        "finding_mention",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("finding_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        _belongs_to("run", table="finding_mention"),
        _belongs_to("finding", table="finding_mention"),
        sa.PrimaryKeyConstraint("run_id", "finding_id", name="pk_finding_mention"),
    )
    op.create_index("ix_finding_mention_finding_id_run_id", "finding_mention", ["finding_id", "run_id"])
    op.create_table(
        "fixer",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        _belongs_to("automation", table="fixer"),
        sa.PrimaryKeyConstraint("automation_id", name="pk_fixer"),
    )


def _belongs_to(owner: str, *, table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [f"{owner}_id"], [f"{owner}.id"], name=f"fk_{table}_{owner}_id", ondelete="CASCADE"
    )


def _index_unread(name: str, table: str, *columns: str) -> None:
    op.create_index(name, table, list(columns), sqlite_where=IS_UNREAD, postgresql_where=IS_UNREAD)
