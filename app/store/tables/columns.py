"""Column types, indexes and the base class that the tables share."""

from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Dialect, Enum, Index, Text, TypeDecorator, text
from sqlmodel import Field, SQLModel

MAX_ID = 2**31 - 1
# A link to a deleted run or automation must never open a later one.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}

# Rows are never validated and seldom serialized, so preparing for either would only slow the start.
SQLModel.model_config["defer_build"] = True
SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


def one_of(words: type[StrEnum]) -> Any:
    """Returns a column type that stores an enum as plain text, so that a new member needs no migration."""
    return Enum(words, native_enum=False, length=32, values_callable=lambda members: [*map(str, members)])


def index_where(name: str, condition: str, *columns: str) -> Index:
    """Returns a partial index. Only the migration tells PostgreSQL, since that loads its dialect."""
    return Index(name, *columns, sqlite_where=text(condition))


class _Json(TypeDecorator[Any]):
    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_json(value)


def json_of(shape: Any) -> Any:
    """Returns a column type that stores a dataclass or model as JSON text."""
    return _Json(shape)


class Numbered(SQLModel):
    # None only until the row is flushed.
    id: int = Field(default=None, primary_key=True)
