"""A watch holds only its lists' positions, and knows whether GitHub refuses it."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

watch = sa.table(
    "github_watch", sa.column("automation_id"), sa.column("positions", sa.JSON(none_as_null=True))
)
run = sa.table(
    "run", sa.column("automation_id"), sa.column("cause"), sa.column("created_at", sa.DateTime(timezone=True))
)


def upgrade() -> None:
    op.alter_column("github_watch", "cursor", new_column_name="positions")
    op.add_column(
        "github_watch", sa.Column("is_refused", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    connection = op.get_bind()
    for automation_id, cursor in connection.execute(sa.select(watch)).all():
        positions = cursor["marks"] if cursor else {}
        # 0.1.0 dated a review's comments by their drafts. It had handled those published before its last run.
        if (comments := positions.get("review_comments")) and "dated_by_review" not in comments:
            its_runs = run.c.automation_id == automation_id, run.c.cause == "event"
            if last := connection.scalar(sa.select(sa.func.max(run.c.created_at)).where(*its_runs)):
                since = datetime.fromisoformat(comments["since"])
                comments["since"] = (
                    max(since, last.replace(tzinfo=last.tzinfo or UTC)).astimezone(UTC).isoformat()
                )
        for position in positions.values():
            position.pop("dated_by_review", None)
        connection.execute(
            watch.update().where(watch.c.automation_id == automation_id).values(positions=positions)
        )
