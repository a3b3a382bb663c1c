"""Full-text indexes of answers, findings and the activity record."""

from alembic import op

revision = "0010"
down_revision = "0009"

INDEXED = {
    "run": ("output",),
    "finding": ("title", "path", "key", "body"),
    "activity": ("subject", "automation_name"),
}
SEPARATORS = r"[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\xa9\u2000-\u2bff]+"


def upgrade() -> None:
    for table, columns in INDEXED.items():
        (_index_in_sqlite if op.get_bind().dialect.name == "sqlite" else _index_in_postgres)(table, columns)


def _index_in_sqlite(table: str, columns: tuple[str, ...]) -> None:
    index, names = f"{table}_words", ", ".join(columns)
    new, old = (", ".join(f"{row}.{name}" for name in ("id", *columns)) for row in ("new", "old"))
    # A row with no text is left out, so that adding many runs at once costs no more than it did.
    add = f"INSERT INTO {index} (rowid, {names}) SELECT {new} WHERE new.{columns[0]} IS NOT NULL;"
    remove = (
        f"INSERT INTO {index} ({index}, rowid, {names}) "
        f"SELECT 'delete', {old} WHERE old.{columns[0]} IS NOT NULL;"
    )
    for statement in (
        f"CREATE VIRTUAL TABLE {index} USING fts5({names}, content={table}, content_rowid=id, columnsize=0,"
        " tokenize='unicode61 remove_diacritics 0')",
        f"INSERT INTO {index} (rowid, {names}) SELECT id, {names} FROM {table}"
        f" WHERE {columns[0]} IS NOT NULL",
        f"CREATE VIRTUAL TABLE {index}_vocabulary USING fts5vocab({index}, instance)",
        f"CREATE TRIGGER {index}_insert AFTER INSERT ON {table} BEGIN {add} END",
        f"CREATE TRIGGER {index}_delete AFTER DELETE ON {table} BEGIN {remove} END",
        f"CREATE TRIGGER {index}_update AFTER UPDATE OF {names} ON {table} BEGIN {remove} {add} END",
    ):
        op.execute(statement)


def _index_in_postgres(table: str, columns: tuple[str, ...]) -> None:
    text = " || ' ' || ".join(f"coalesce({name}, '')" for name in columns)
    words = f"to_tsvector('simple', regexp_replace(left({text}, 150000), '{SEPARATORS}', ' ', 'g'))"
    op.execute(f"CREATE INDEX {table}_words ON {table} USING gin ({words})")
