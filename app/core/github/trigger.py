"""A trigger that activity in a GitHub repository fires, with the part of GitHub's search that it takes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, ClassVar, Literal

from pathspec import GitIgnoreSpec
from pydantic import Field, ValidationInfo, WrapValidator, field_validator

from app.core.fields import Repository, StorableText, StrictModel
from app.core.github.event import FailedWorkflow, RepositoryEvent
from app.core.problems import Invalid

_ISSUE_FILTERS = ("query",)
_PULL_FILTERS = ("query", "paths")

# GitHub's trigger ids, each with the filters that it takes.
CLOUD_EVENTS: dict[str, tuple[str, ...]] = {
    "issue_opened": _ISSUE_FILTERS,
    "issue_closed": _ISSUE_FILTERS,
    "issue_reopened": _ISSUE_FILTERS,
    "issue_labeled": (*_ISSUE_FILTERS, "labels"),
    "issue_assigned": (*_ISSUE_FILTERS, "assignees"),
    "issue_comment": ("body_substring",),
    "sub_issue_added": _ISSUE_FILTERS,
    "pull_request_opened": _PULL_FILTERS,
    "pull_request_synchronize": _PULL_FILTERS,
    "pull_request_merged": _PULL_FILTERS,
    "pull_request_closed": _PULL_FILTERS,
    "pull_request_reopened": _PULL_FILTERS,
    "pull_request_ready_for_review": _PULL_FILTERS,
    "pull_request_converted_to_draft": _PULL_FILTERS,
    "pull_request_merge_conflict": _PULL_FILTERS,
    "pull_request_labeled": (*_PULL_FILTERS, "labels"),
    "pull_request_assigned": (*_PULL_FILTERS, "assignees"),
    "pull_request_review_requested": _PULL_FILTERS,
    "pull_request_review_dismissed": _PULL_FILTERS,
    "pull_request_review_thread_resolved": _PULL_FILTERS,
    "pull_request_review_thread_unresolved": _PULL_FILTERS,
    "pull_request_review_submitted": (*_PULL_FILTERS, "states"),
    "pull_request_comment": ("comment_types", "body_substring"),
}
EVENTS = CLOUD_EVENTS | {"workflow_failed": ("branches", "workflows")}
EVENT_GROUPS = {
    "Issue events": [event for event in CLOUD_EVENTS if not event.startswith("pull_request_")],
    "Pull request events": [event for event in CLOUD_EVENTS if event.startswith("pull_request_")],
    "GitHub Actions": ["workflow_failed"],
}
# These show in none of the lists that can be polled.
_CLOUD_ONLY = ("sub_issue_added", "pull_request_merge_conflict", "pull_request_review_thread_")
POLLABLE = tuple(name for name in EVENTS if not name.startswith(_CLOUD_ONLY))
TYPED_LISTS = ("labels", "assignees", "paths", "branches", "workflows")
FILTERS = ("query", "body_substring", *TYPED_LISTS, "states", "comment_types")
CHOICES = {
    "states": ("approved", "changes_requested", "commented"),
    "comment_types": ("timeline_comment", "review_comment"),
}

Phrase = Annotated[StorableText, Field(max_length=1000)]
Phrases = Annotated[tuple[Phrase, ...], Field(max_length=100)]

# Of a query, where Dawnrun itself must evaluate it.
SUPPORTED_SYNTAX = (
    'words, "phrases", label:, author:, assignee: and is:, each with an optional minus in front'
)
STATES = ("open", "closed", "issue", "pr", "draft", "merged")

_TOKEN = re.compile(r'(?:"[^"]*"|[^\s"])+')
_TERM = re.compile(r"(?P<minus>-?)(?:(?P<qualifier>[A-Za-z][\w-]*):)?(?P<value>.*)", re.DOTALL)
_QUOTED = re.compile(r'"[^"]*"')
_ALTERNATIVE = re.compile(r'(?:"[^"]*"|[^,"])+')


def _unless_empty(value: object, validate: Callable[[object], str]) -> str:
    return "" if value == "" else validate(value)


class GitHubTrigger(StrictModel):
    """The events of a repository that start a run, and the filters on them.

    A local automation must also pass `require_pollable`. A filter narrows only the events that take it.
    An empty one lets everything through, except that no `branches` means the default branch.
    """

    label: ClassVar[str] = "Repository event"
    kind: Literal["github"] = "github"
    # Left empty, it is taken from the workspace's remote on saving.
    repository: Annotated[Repository, WrapValidator(_unless_empty)] = ""
    events: Phrases
    query: Phrase | None = None
    body_substring: Phrase | None = None
    labels: Phrases = ()
    assignees: Phrases = ()
    paths: Phrases = ()
    branches: Phrases = ()
    workflows: Phrases = ()
    states: Phrases = ()
    comment_types: Phrases = ()
    include_non_writers: bool = False

    @field_validator("query", "body_substring")
    @classmethod
    def _blank_is_none(cls, text: str | None) -> str | None:
        return text if text and text.strip() else None

    @field_validator(*TYPED_LISTS)
    @classmethod
    def _without_blanks(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(value.strip() for value in values if value.strip())

    @field_validator("events", *CHOICES)
    @classmethod
    def _are_known(cls, values: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        known = CHOICES.get(str(info.field_name), EVENTS)
        if unknown := [value for value in values if value not in known]:
            raise ValueError(f"{unknown[0][:60]!r} is unknown. Choose from {', '.join(known)}.")
        if info.field_name == "events" and not values:
            raise ValueError("No event is chosen. Choose at least one, such as issue_opened.")
        return tuple(dict.fromkeys(values))

    @field_validator(*FILTERS)
    @classmethod
    def _fits_an_event(cls, value: object, info: ValidationInfo) -> object:
        accepting = [event for event, filters in EVENTS.items() if info.field_name in filters]
        if value and "events" in info.data and set(accepting).isdisjoint(info.data["events"]):
            raise ValueError(
                f"None of the chosen events takes {info.field_name}. "
                f"Clear it, or add an event that does, such as {accepting[0]}."
            )
        return value

    def in_words(self) -> str:
        where = self.repository or "the workspace's repository"
        return f"{', '.join(self.events).replace('_', ' ').capitalize()} in {where}"

    def filters_of(self, event: str) -> dict[str, str | tuple[str, ...]]:
        return {name: value for name in EVENTS[event] if (value := getattr(self, name))}

    def require_pollable(self) -> None:
        """Raises if the trigger has an event or a filter that works only in the cloud."""
        if hidden := [event for event in self.events if event not in POLLABLE]:
            raise Invalid(
                f"Polling can't detect {hidden[0]}. Remove it, or run the automation in the cloud.",
                field="trigger.events",
            )
        try:
            parse_query(self.query)
            GitIgnoreSpec.from_lines(self.paths)
        except Invalid as problem:
            raise Invalid(str(problem), field="trigger.query") from None
        except ValueError as error:
            raise Invalid(f"{error}. Write each path as in .gitignore.", field="trigger.paths") from None

    def matches(self, event: RepositoryEvent, changed_paths: Iterable[str] = ()) -> bool:
        """Returns whether the event passes every filter.

        `changed_paths` is read last and only if needed, so it may be a generator that fetches them.
        """
        if event.event not in self.events or event.repository.lower() != self.repository.lower():
            return False
        if event.workflow:
            return self._wants(event.workflow)
        tests: dict[str, Callable[[], bool]] = {
            "query": lambda: all(term.matches(event) for term in parse_query(self.query)),
            "body_substring": lambda: (self.body_substring or "").casefold() in event.comment.casefold(),
            "labels": lambda: _is_among(event.label_added, self.labels),
            "assignees": lambda: _is_among(event.assignee_added, self.assignees),
            "states": lambda: event.review_state in self.states,
            "comment_types": lambda: event.comment_type in self.comment_types,
            "paths": lambda: any(map(GitIgnoreSpec.from_lines(self.paths).match_file, changed_paths)),
        }
        return all(test() for name, test in tests.items() if name in self.filters_of(event.event))

    def _wants(self, workflow: FailedWorkflow) -> bool:
        is_listed = any(fnmatchcase(workflow.branch, pattern) for pattern in self.branches)
        is_on_a_chosen_branch = is_listed if self.branches else workflow.is_default_branch
        names = workflow.name, workflow.path, workflow.path.rpartition("/")[2]
        is_named = any(_is_among(name, self.workflows) for name in names)
        return is_on_a_chosen_branch and (is_named or not self.workflows)


def _is_among(name: str, names: tuple[str, ...]) -> bool:
    return name.casefold() in map(str.casefold, names)


@dataclass(frozen=True)
class Term:
    """One word, phrase or qualifier of a query."""

    qualifier: str | None
    # The term matches if any one of these does. Only label: takes several.
    values: frozenset[str]
    negated: bool

    def matches(self, event: RepositoryEvent) -> bool:
        if self.qualifier is None:
            found = any(_mentions(event, phrase) for phrase in self.values)
        else:
            found = any(fact.casefold() in self.values for fact in _values_for(event, self.qualifier))
        return found != self.negated


def parse_query(text: str | None) -> list[Term]:
    """Returns the query's terms, all of which an event must match."""
    if text and text.count('"') % 2:
        raise Invalid("The query has a quotation mark that is never closed. Close it.", field="query")
    return [_term(token) for token in _TOKEN.findall(text or "")]


def _term(token: str) -> Term:
    parts = _TERM.fullmatch(token)
    assert parts
    qualifier, value = parts["qualifier"] and parts["qualifier"].lower(), parts["value"]
    bare = _QUOTED.sub("", value)
    if qualifier not in (None, "label", "author", "assignee", "is") or token in ("AND", "OR", "NOT"):
        raise _unsupported(token)
    if re.search(r"[()*]", bare) or (qualifier not in (None, "label") and re.search("[@,]", bare)):
        raise _unsupported(token)
    written = _ALTERNATIVE.findall(value) if qualifier == "label" else [value]
    values = {each.replace('"', "").strip().casefold() for each in written} - {""}
    if not values:
        raise Invalid(f"{token!r} in the query has no value. Add one, or remove it.", field="query")
    if qualifier == "is" and not values <= set(STATES):
        raise _unsupported(token, f"is: with one of {', '.join(STATES)}")
    if qualifier == "author":
        # Search writes an app as app/name; its login is name[bot].
        values = {re.sub("^app/(.+)", r"\1[bot]", login) for login in values}
    return Term(qualifier, frozenset(values), negated=bool(parts["minus"]))


def _unsupported(token: str, instead: str = SUPPORTED_SYNTAX) -> Invalid:
    return Invalid(f"A local automation's query can't use {token[:60]!r}. Use {instead}.", field="query")


def _mentions(event: RepositoryEvent, phrase: str) -> bool:
    words = r"\s+".join(map(re.escape, phrase.split()))
    return any(re.search(rf"(?<!\w){words}(?!\w)", text.casefold()) for text in (event.title, event.body))


def _values_for(event: RepositoryEvent, qualifier: str) -> tuple[str, ...]:
    if qualifier != "is":
        return {"label": event.labels, "author": (event.author,), "assignee": event.assignees}[qualifier]
    return (
        "open" if event.is_open else "closed",
        "pr" if event.is_pull_request else "issue",
        "draft" if event.is_draft else "",
        "merged" if event.is_merged else "",
    )
