"""Copies every row between SQLite and PostgreSQL, in either direction. Both must be of one format."""

from typing import Any

from sqlalchemy import JSON, Connection, MetaData, Table, Text, cast, event, func, insert, select, text
from sqlalchemy.types import NullType

from app.store import search

BATCH = 200
# These tables hold a database's own bookkeeping, not the user's data.
NOT_COPIED = {"alembic_version", "receipt"}


def is_empty(connection: Connection) -> bool:
    return not any(
        connection.execute(select(1).select_from(table).limit(1)).first() for table in _tables(connection)
    )


def copy_everything(source: Connection, target: Connection) -> int:
    """Copies every table, and returns the number of rows."""
    sources, copied = {table.name: table for table in _tables(source)}, 0
    for table in _tables(target):
        origin = sources[table.name]
        columns = [
            cast(each, Text).label(each.name) if isinstance(each.type, NullType) else each
            for each in origin.c
        ]
        query = select(*columns).order_by(*origin.primary_key).execution_options(yield_per=BATCH)
        for rows in source.execute(query).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
            copied += len(rows)
        if (last_id := _last_id(source, origin)) is not None:
            _set_last_id(target, table, last_id)
    return copied


def _tables(connection: Connection) -> list[Table]:
    """Returns the tables, parents first.

    They are reflected from the database, since older formats are backed up too.
    """
    metadata = MetaData()
    event.listen(metadata, "column_reflect", _leave_json_unparsed)
    metadata.reflect(connection, only=lambda name, _: _is_copied(name))
    return metadata.sorted_tables


def _is_copied(table: str) -> bool:
    # Each database fills its own full-text indexes as the rows arrive.
    return not (table in NOT_COPIED or search.is_index(table))


def _leave_json_unparsed(_inspector: object, _table: Table, column: dict[str, Any]) -> None:
    # Once parsed, JSON's null could not be told from SQL's NULL.
    if isinstance(column["type"], JSON):
        column["type"] = NullType()


def _last_id(connection: Connection, table: Table) -> int | None:
    """Returns the highest id ever given out, which may be that of a row since deleted."""
    if (numbered := table.autoincrement_column) is None:
        return None
    if connection.dialect.name == "sqlite":
        counter = text("SELECT seq FROM sqlite_sequence WHERE name = :table").bindparams(table=table.name)
    else:
        counter = text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:table, :column))").bindparams(
            table=table.name, column=numbered.name
        )
    return max(connection.scalar(counter) or 0, connection.scalar(select(func.max(numbered))) or 0) or None


def _set_last_id(connection: Connection, table: Table, last_id: int) -> None:
    assert table.autoincrement_column is not None
    if connection.dialect.name == "sqlite":
        values = {"table": table.name, "last": last_id}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :table"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:table, :last)"), values)
    else:
        sequence = func.pg_get_serial_sequence(table.name, table.autoincrement_column.name)
        connection.execute(select(func.setval(sequence, last_id)))
