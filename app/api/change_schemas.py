"""The JSON API's requests and responses about a run's change."""

from pydantic import BaseModel, Field

from app.api.schemas import FromRow
from app.core.diffs.lines import Side
from app.core.diffs.listing import FileStatus
from app.core.fields import StorableText, StrictModel, WholeNumber
from app.store.tables import ChangeState
from app.store.tables.columns import MAX_ID


class FileOut(FromRow):
    path: str
    status: FileStatus
    renamed_from: str | None
    insertions: int
    deletions: int
    is_binary: bool
    is_generated: bool = Field(description="Such as a lock file. The dashboard starts with it folded.")
    is_applied: bool = Field(description="True for a file that was applied while others await review.")


class ChangeOut(BaseModel):
    state: ChangeState | None = Field(None, description="Null if the run changed nothing.")
    branch: str | None = None
    pull_request_url: str | None = None
    files: list[FileOut] = []


class PlacesOut(FromRow):
    folder: str | None = Field(description="Where the run's files are on its host, if they are anywhere.")
    terminal_command: str | None = Field(
        description="Continues the conversation in the agent's own terminal."
    )


class FilesToApply(StrictModel):
    paths: list[StorableText] | None = Field(
        None, min_length=1, description="Only these files. By default, all."
    )


class Applied(FromRow):
    folder: str
    branch: str | None = Field(description="Null on a detached HEAD.")
    base_branch: str | None
    files_left: int
    was_there: bool = Field(
        description="True if the workspace had the edits already, and nothing was written."
    )
    checked: bool = Field(description="False for a part of a change, even if the whole passed its check.")


class CheckAgain(StrictModel):
    on_new_base: bool = Field(False, description="First move the change to the base branch as it is today.")


class CommentText(StrictModel):
    text: StorableText


class NewComment(CommentText):
    path: StorableText
    line: WholeNumber = Field(ge=1, le=MAX_ID)
    start_line: WholeNumber | None = Field(None, ge=1, le=MAX_ID, description="For a range, its first line.")
    side: Side = Field(Side.NEW, description="With `old`, the numbers are those before the change.")


class CommentOut(FromRow):
    id: int
    path: str
    side: Side
    start_line: int
    line: int
    quote: str
    text: str


class ReviewToSend(StrictModel):
    prompt: StorableText = Field("", description="A message to go before the comments.")
