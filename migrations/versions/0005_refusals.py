"""Runs keep every refusal, and the hosts that their setup command used."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("run", sa.Column("refusals", sa.Text(), nullable=True))
    op.add_column("run", sa.Column("setup_hosts", sa.Text(), nullable=True))
