"""Named moments, such as when the user last looked at the Inbox."""

from datetime import datetime
from enum import StrEnum

from sqlmodel import Session

from app.store.tables import Bookmark


class Moment(StrEnum):
    LAST_LOOK = "last_look"
    # The last look of the visit before the present one.
    LAST_VISIT = "last_visit"
    # The morning brief has covered all that came before.
    LAST_BRIEF = "last_brief"
    # When the brief's time was set. None is owed for an earlier day.
    BRIEF_CHOSEN = "brief_chosen"


def read(tx: Session, moment: Moment) -> datetime | None:
    bookmark = tx.get(Bookmark, moment.value)
    return bookmark.at if bookmark else None


def write(tx: Session, moment: Moment, at: datetime) -> None:
    tx.merge(Bookmark(name=moment.value, at=at))
