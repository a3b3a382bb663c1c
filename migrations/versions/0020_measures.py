"""A run keeps its measure, and how each of its attempts went."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("run", sa.Column("measure_before", sa.Float(), nullable=True))
    op.add_column("run", sa.Column("measure_after", sa.Float(), nullable=True))
    op.add_column("run", sa.Column("measured", sa.Text(), nullable=True))
