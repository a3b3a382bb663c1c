"""Cursor pagination, in which a late page costs the same as the first."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel

Item = TypeVar("Item")


class Listing(BaseModel, Generic[Item], defer_build=True):
    """One page of a list. `next` is the cursor of the page after it."""

    items: Sequence[Item]
    next: int | None


def page_of(rows: Sequence[Item], limit: int, cursor_of: Callable[[Item], int]) -> Listing[Item]:
    """Makes a page from rows fetched with `limit + 1`. The extra row shows that there is a next page."""
    return Listing(items=rows[:limit], next=cursor_of(rows[limit - 1]) if len(rows) > limit else None)
