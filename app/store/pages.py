"""Cursor pagination, in which a late page costs the same as the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    next: int | None


def page_of(rows: Sequence[Item], limit: int, cursor_of: Callable[[Item], int]) -> Page[Item]:
    """Makes a page from rows fetched with `limit + 1`. The extra row shows that there is a next page."""
    return Page(rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None)
