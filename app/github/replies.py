"""The parts of GitHub's replies about issues and pull requests that Dawnrun reads."""

from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, model_validator

from app.core.runs.events import OutsideText

COPILOT = "copilot-swe-agent[bot]"

# The dashboard links to these, so anything but a web address is dropped.
Link = Annotated[
    OutsideText, AfterValidator(lambda url: url if url.startswith(("https://", "http://")) else "")
]


class Reply(BaseModel, frozen=True):
    """The base of GitHub's replies. Unknown fields are ignored, and a null counts as a missing field."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class User(Reply):
    # Empty for a deleted account.
    login: OutsideText = ""


def is_copilot(login: str) -> bool:
    # Copilot is assigned under one login, and GitHub reports it under another.
    return login.lower() in (COPILOT, "copilot")


class Label(Reply):
    name: OutsideText = ""


class _Subject(Reply):
    id: int
    number: int
    title: OutsideText = ""
    body: OutsideText = ""
    html_url: Link = ""
    state: str = "open"
    draft: bool = False
    user: User = User()
    labels: tuple[Label | OutsideText, ...] = ()
    assignees: tuple[User, ...] = ()
    created_at: AwareDatetime
    updated_at: AwareDatetime

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(label if isinstance(label, str) else label.name for label in self.labels)


class _Merge(Reply):
    merged_at: AwareDatetime | None = None


class Issue(_Subject):
    """An issue, or a pull request as GitHub lists it among the issues."""

    pull_request: _Merge | None = None
    repository_url: str = ""

    @property
    def merged_at(self) -> AwareDatetime | None:
        return self.pull_request.merged_at if self.pull_request else None


class Head(Reply):
    ref: OutsideText = ""
    sha: str = ""


class PullRequest(_Subject):
    head: Head = Head()
    merged_at: AwareDatetime | None = None


class Comment(Reply):
    id: int
    body: OutsideText = ""
    html_url: Link = ""
    user: User = User()
    created_at: AwareDatetime
    updated_at: AwareDatetime
    pull_request_review_id: int | None = None
    # Of a comment on a line.
    path: OutsideText = ""
    line: int | None = None
    issue_url: str = ""
    pull_request_url: str = ""

    @property
    def number(self) -> int:
        return int((self.issue_url or self.pull_request_url).rpartition("/")[2])


class IssueEvent(Reply):
    id: int
    event: str
    created_at: AwareDatetime
    actor: User = User()
    issue: Issue | None = None
    label: Label = Label()
    assignee: User = User()
    assigner: User | None = None


class Review(Reply):
    id: int
    state: str
    body: OutsideText = ""
    html_url: Link = ""
    user: User = User()
    # None while it is a draft.
    submitted_at: AwareDatetime | None = None


class ChangedFile(Reply):
    filename: OutsideText
    previous_filename: OutsideText = ""
