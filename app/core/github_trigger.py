"""A trigger that activity in a GitHub repository fires."""

from typing import Literal

from app.core.fields import Repository, Shape, Words


class GitHubTrigger(Shape):
    kind: Literal["github"] = "github"
    repository: Repository
    events: tuple[Words, ...]
    query: Words | None = None
    body_substring: Words | None = None
    labels: tuple[Words, ...] = ()
    assignees: tuple[Words, ...] = ()
    paths: tuple[Words, ...] = ()
    states: tuple[Words, ...] = ()
    comment_types: tuple[Words, ...] = ()
    include_non_writers: bool = False

    def in_words(self) -> str:
        return f"{', '.join(self.events).replace('_', ' ').capitalize()} in {self.repository}"
