"""The parts of GitHub's replies about issues and pull requests that Dawnrun reads."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasPath,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    model_validator,
)

from app.core.runs.events import OutsideText

COPILOT = "copilot-swe-agent[bot]"


def only(key: str) -> BeforeValidator:
    """Reads an object as just one of its values."""
    return BeforeValidator(lambda value: value.get(key) if isinstance(value, dict) else value)


def nested(*path: str, default: object = "") -> Any:
    """Declares a field whose value is inside another object of the reply."""
    return Field(default, validation_alias=AliasPath(*path))


# Empty for a deleted account.
Login = Annotated[OutsideText, only("login")]
Label = Annotated[OutsideText, only("name")]
# The dashboard links to these, so anything but a web address is dropped.
Link = Annotated[
    OutsideText, AfterValidator(lambda url: url if url.startswith(("https://", "http://")) else "")
]


def is_copilot(login: str) -> bool:
    # Copilot is assigned under one login, and GitHub reports it under another.
    return login.lower() in (COPILOT, "copilot")


class Reply(BaseModel, frozen=True):
    """The base of GitHub's replies. Unknown fields are ignored, and a null counts as a missing field."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class Post(Reply):
    """Anything that a user has written."""

    id: int
    body: OutsideText = ""
    html_url: Link = ""
    user: Login = ""


class Issue(Post):
    """An issue, or a pull request as GitHub lists it among the issues."""

    number: int
    title: OutsideText = ""
    state: str = "open"
    draft: bool = False
    labels: tuple[Label, ...] = ()
    assignees: tuple[Login, ...] = ()
    created_at: AwareDatetime
    updated_at: AwareDatetime
    repository_url: str = ""
    is_pull_request: Annotated[bool, BeforeValidator(bool)] = nested("pull_request", default=False)
    merged_at: AwareDatetime | None = nested("pull_request", "merged_at", default=None)


class PullRequest(Issue):
    is_pull_request: bool = True
    merged_at: AwareDatetime | None = None
    # Its own branch, with the last commit there. The repository is empty once a fork has been deleted.
    source_repository: OutsideText = nested("head", "repo", "full_name")
    branch: OutsideText = nested("head", "ref")
    commit: str = nested("head", "sha")


class Comment(Post):
    created_at: AwareDatetime
    issue_url: str = ""
    # Of a comment on a line.
    pull_request_review_id: int | None = None
    path: OutsideText = ""
    line: int | None = None


class Review(Post):
    state: str
    # None while it is a draft.
    submitted_at: AwareDatetime | None = None


class IssueEvent(Reply):
    id: int
    event: str
    created_at: AwareDatetime
    actor: Login = ""
    issue: Issue | None = None
    label: Label = ""
    assignee: Login = ""
    assigner: Login = ""
