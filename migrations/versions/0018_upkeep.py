"""Changes remember what they mend, why they ended, and how far their upkeep has come."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("change", sa.Column("reason", sa.String(), nullable=True))
    op.add_column("change", sa.Column("mends", sa.Text(), nullable=True))
    op.add_column("change", sa.Column("compared_with", sa.String(), nullable=True))
    for name in ("by_hand", "is_behind"):
        op.add_column("change", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    # Git is now asked what the checkout has.
    op.drop_column("change", "was_there")
