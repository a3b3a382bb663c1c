"""Changes no longer remember that the checkout had them already, since git is asked."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.drop_column("change", "was_there")
