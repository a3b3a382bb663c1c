"""Reads and writes the preferences, which are stored as one row each."""

from typing import Any

from pydantic import ValidationError
from sqlmodel import Session, select

from app.core.fields import first_error
from app.core.preferences import Preferences
from app.store.tables import Preference


def read(tx: Session) -> Preferences:
    return Preferences.model_validate(dict(tx.exec(select(Preference.name, Preference.value)).all()))


def change(tx: Session, **changes: Any) -> None:
    try:
        checked = Preferences.model_validate(changes)
    except ValidationError as error:
        raise first_error(error) from None
    for name, value in checked.model_dump(mode="json", include=set(changes)).items():
        tx.merge(Preference(name=name, value=value))
