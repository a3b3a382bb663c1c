"""How far polling has read. All times are GitHub's, so this machine's clock can't lose an event."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

# An item can show up later than a newer one, so each poll reads this far behind the newest.
OVERLAP = timedelta(minutes=10)
MAX_SEEN = 500
MAX_HEADS = 1000
BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


class Position(BaseModel, frozen=True):
    """How far one list has been read: every item older than `since`, or in `seen`, has been handled."""

    since: AwareDatetime = BEGINNING
    seen: dict[str, AwareDatetime] = {}
    etag: str | None = None
    # For pushes only: each open pull request's last commit, the least recently updated first.
    heads: dict[int, str] = {}

    def is_new(self, item: str, at: datetime) -> bool:
        return at >= self.since and item not in self.seen

    def after(self, items: Mapping[str, datetime], etag: str | None) -> "Position":
        """Returns the position once these items, given by id with their times, have been handled too."""
        seen = sorted({**self.seen, **items}.items(), key=lambda entry: entry[1])
        since = max(self.since, seen[-1][1] - OVERLAP) if seen else self.since
        if len(seen) > MAX_SEEN:
            since = max(since, seen[-MAX_SEEN - 1][1] + timedelta(seconds=1))
        return Position(since=since, seen={item: at for item, at in seen if at >= since}, etag=etag)


# One automation's positions, by their feeds' names. They hold no text from the repository.
Positions = dict[str, Position]
