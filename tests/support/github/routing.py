"""The request, the refusal and the decorator that the fake's routes use."""

import re
from dataclasses import dataclass, field
from typing import Any

ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, headers=None, errors=None):
        self.status, self.headers = status, headers or {}
        self.body = {"message": message, "documentation_url": "https://docs.github.example"}
        self.body |= {"errors": [{"code": "custom", "message": errors}]} if errors else {}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: Any
    headers: dict
    status: int | None = None
    hub: Any = field(default=None, repr=False)
    repo: Any = field(default=None, repr=False)
    next_page: int | None = None

    def page_of(self, items):
        size = min(int(self.query.get("per_page", 30)), self.hub.page_size)
        page = int(self.query.get("page", 1))
        self.next_page = page + 1 if len(items) > page * size else None
        return items[(page - 1) * size : page * size]

    def listing(self, items, *, direction="desc"):
        """Apply `since`, `sort`, `direction` and paging to records that are in order of creation."""
        key = f"{self.query.get('sort', 'created').removesuffix('_at')}_at"
        items = [each for each in items if each.get("updated_at", "") >= self.query.get("since", "")]
        items.sort(key=lambda each: each.get(key, each["created_at"]))
        return self.page_of(items[::-1] if self.query.get("direction", direction) == "desc" else items)


def route(method, template, status=200):
    """`template` is spelled as in GitHub's OpenAPI description. The first route to match wins."""

    def add(handler):
        ROUTES.append(
            (method, re.compile(re.sub(r"\{\w+\}", "([^/]+)", template)), template, status, handler)
        )
        return handler

    return add


def found(records, key):
    key = int(key) if key.isdecimal() else key
    if key not in records:
        raise Refusal(404, "Not Found")
    return records[key]
