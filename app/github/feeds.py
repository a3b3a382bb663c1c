"""Reads one of a repository's lists on from where the last poll stopped.

All times are GitHub's, so this machine's clock can't lose an event.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from pydantic import AwareDatetime, BaseModel

from app.github.client import MAX_PAGES, PAGE_SIZE, GitHub, Params

T = TypeVar("T")
# An item can show up long after newer ones. It is still found if it is among so many of the newest, which
# cost no second page, or is within the overlap of the newest.
LEAST_SEEN = 90
OVERLAP = timedelta(minutes=10)
MAX_SEEN = 500
MOST_ITEMS = MAX_PAGES * PAGE_SIZE


class Position(BaseModel):
    """How far one list has been read: every item older than `since`, or in `seen`, has been handled."""

    since: AwareDatetime = datetime(2000, 1, 1, tzinfo=UTC)
    seen: dict[str, AwareDatetime] = {}
    etag: str | None = None
    # For pushes only: each open pull request's last commit, the least recently updated first.
    heads: dict[int, str] = {}

    def is_new(self, item: str, at: datetime) -> bool:
        return at >= self.since and item not in self.seen

    def forget_oldest(self) -> None:
        times = sorted(self.seen.values(), reverse=True)
        if len(times) > LEAST_SEEN:
            self.since = max(self.since, min(times[LEAST_SEEN], times[0] - OVERLAP))
        if len(times) > MAX_SEEN:
            self.since = max(self.since, times[MAX_SEEN] + timedelta(seconds=1))
        self.seen = {item: at for item, at in self.seen.items() if at >= self.since}


# One automation's positions, by their feeds' names. They hold no text from the repository.
Positions = dict[str, Position]


class Feed:
    """One reading of a list, which moves a copy of its position. A first reading finds nothing new."""

    def __init__(self, github: GitHub, repository: str, position: Position | None) -> None:
        self.github, self.repository, self.is_first = github, repository, position is None
        self.position = position.model_copy(deep=True) if position else Position()
        # Whether the list has gained more items than one poll reads.
        self.is_cut_short = False

    def read(
        self,
        shape: type[T],
        path: str,
        params: Params,
        time_of: Callable[[T], datetime],
        *,
        look_back: timedelta = timedelta(),
        under: str | None = None,
    ) -> list[T]:
        """Reads a newest-first list to `look_back` before the position, and returns that oldest first.

        It returns nothing if the list's first page is as it was.
        """
        position, items, path = self.position, list[T](), f"/repos/{self.repository}/{path}"
        for page, etag in self.github.pages(shape, path, params, under=under, etag=position.etag):
            if not items:
                position.etag = etag
            if self.is_first:
                position.since = self.github.server_time - OVERLAP
            items += page
            if items and time_of(items[-1]) < position.since - look_back:
                break
        else:
            self.is_cut_short = len(items) >= MOST_ITEMS and not self.is_first
        return items[::-1]

    def take(self, item: object, at: datetime) -> bool:
        """Notes an item, by its id, as handled. Returns whether it is new."""
        is_new = self.position.is_new(str(item), at) and not self.is_first
        self.position.seen[str(item)] = at
        return is_new
