"""Comments on a change that wait to be sent, and the branches on which automations build up their work."""

from sqlmodel import Field, SQLModel

from app.core.diffs.lines import Side
from app.store.tables.columns import NEVER_REUSE_IDS, Numbered, one_of


class ReviewComment(Numbered, table=True):
    """Once it is sent it is deleted, and stands in the session."""

    __tablename__ = "review_comment"
    __table_args__ = NEVER_REUSE_IDS

    run_id: int = Field(foreign_key="run.id", ondelete="CASCADE", index=True)
    # Of the file's diff as it was then.
    file_id: str
    path: str
    side: Side = Field(sa_type=one_of(Side))
    start_line: int
    line: int
    quote: str
    text: str


class LastingBranch(SQLModel, table=True):
    """The name is stored, so that renaming the automation does not leave its work behind."""

    __tablename__ = "lasting_branch"

    automation_id: int = Field(primary_key=True, foreign_key="automation.id", ondelete="CASCADE")
    name: str
