"""An index finds the last run of an automation that checked its base."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    checked = sa.text("check_before IS NOT NULL")
    op.create_index(
        "ix_run_base_checked", "run", ["automation_id", "id"], sqlite_where=checked, postgresql_where=checked
    )
