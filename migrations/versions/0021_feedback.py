"""A change remembers which feedback on its pull request has been passed on."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column("change", sa.Column("heard", sa.Text(), nullable=True))
