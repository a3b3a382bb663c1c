"""Webhooks have secrets, and remember their deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "webhook_secret",
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("secret", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["automation_id"], ["automation.id"], name="fk_webhook_secret_automation_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("automation_id", name="pk_webhook_secret"),
    )
    op.create_table(
        "webhook_delivery",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("automation_id", sa.Integer(), nullable=False),
        sa.Column("delivery_id", sa.String(), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["automation_id"], ["automation.id"], name="fk_webhook_delivery_automation_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_webhook_delivery"),
        sa.UniqueConstraint(
            "automation_id", "delivery_id", name="uq_webhook_delivery_automation_id_delivery_id"
        ),
    )
    op.create_index("ix_webhook_delivery_automation_id_at", "webhook_delivery", ["automation_id", "at"])
