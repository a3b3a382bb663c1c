"""Parses and evaluates the part of GitHub's search syntax that local automations support."""

import re
from dataclasses import dataclass

from app.core.github.event import RepositoryEvent
from app.core.problems import Invalid

SUPPORTED_SYNTAX = (
    'words, "phrases", label:, author:, assignee: and is:, each with an optional minus in front'
)
STATES = ("open", "closed", "issue", "pr", "draft", "merged")

_TOKEN = re.compile(r'(?:"[^"]*"|[^\s"])+')
_TERM = re.compile(r"(?P<minus>-?)(?:(?P<qualifier>[A-Za-z][\w-]*):)?(?P<value>.*)", re.DOTALL)
_QUOTED = re.compile(r'"[^"]*"')
_ALTERNATIVE = re.compile(r'(?:"[^"]*"|[^,"])+')


@dataclass(frozen=True)
class Term:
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
