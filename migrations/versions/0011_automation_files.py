"""Automations can belong to a group, and be managed by a file."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    for name in ("group_id", "file", "file_draft", "file_config"):
        op.add_column("automation", sa.Column(name, sa.String(), nullable=True))
    op.create_index("ix_automation_group_id", "automation", ["group_id"])
