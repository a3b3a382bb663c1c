"""Search covers a run's message, and what a failed run shows."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

COLUMNS = ("message", "failure_text", "output")
SEPARATORS = r"[\x01-\x2f\x3a-\x40\x5b-\x60\x7b-\xa9\u2000-\u2bff]+"
TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
EACH_END = 128 * 1024
SHOWN_PARTS = ("subject", "command", "input", "output", "why")
RUN = sa.table("run", sa.column("id"), sa.column("status"), sa.column("failure_text"))
EVENT = sa.table(
    "session_event",
    *map(sa.column, ("run_id", "position", "block", "kind", "text")),
    sa.column("data", sa.JSON),
)


def upgrade() -> None:
    op.add_column("run", sa.Column("failure_text", sa.String(), nullable=True))
    db = op.get_bind()
    for run_id in db.scalars(sa.select(RUN.c.id).where(RUN.c.status == "failed")).all():
        db.execute(RUN.update().where(RUN.c.id == run_id).values(failure_text=_both_ends(db, run_id)))
    (_index_in_sqlite if db.dialect.name == "sqlite" else _index_in_postgres)()


def _both_ends(db: sa.Connection, run_id: int) -> str:
    """Returns the text of a session's last blocks, and then that of its first."""
    its_own = EVENT.c.run_id == run_id
    tail = (db.scalar(sa.select(sa.func.max(EVENT.c.position)).where(its_own)) or 0) - EACH_END
    at_an_end = (EVENT.c.position > tail) | (EVENT.c.position <= EACH_END)
    events = sa.select(EVENT).where(its_own, at_an_end, EVENT.c.kind != "context")
    blocks: dict[int, str] = {}
    for event in db.execute(events.order_by(EVENT.c.position <= tail, EVENT.c.position)):
        parts = filter(None, map((event.data or {}).get, SHOWN_PARTS))
        blocks[event.block] = "\n".join(parts) or blocks.get(event.block, "") + event.text
    lines = TERMINAL_CODE.sub("", "\n".join(blocks.values())).splitlines()
    return "\n".join(dict.fromkeys(lines))


def _index_in_sqlite() -> None:
    names = ", ".join(COLUMNS)
    new, old = (", ".join(f"{row}.{name}" for name in COLUMNS) for row in ("new", "old"))
    # A row with no text is left out, so that adding many runs at once costs no more than it did.
    add = f"INSERT INTO run_words (rowid, {names}) SELECT new.id, {new} WHERE coalesce({new}) IS NOT NULL;"
    remove = (
        f"INSERT INTO run_words (run_words, rowid, {names}) "
        f"SELECT 'delete', old.id, {old} WHERE coalesce({old}) IS NOT NULL;"
    )
    for statement in (
        *(f"DROP TRIGGER run_words_{change}" for change in ("insert", "delete", "update")),
        "DROP TABLE run_words",
        f"CREATE VIRTUAL TABLE run_words USING fts5({names}, content=run, content_rowid=id, columnsize=0,"
        " tokenize='unicode61 remove_diacritics 0')",
        f"INSERT INTO run_words (rowid, {names}) SELECT id, {names} FROM run"
        f" WHERE coalesce({names}) IS NOT NULL",
        f"CREATE TRIGGER run_words_insert AFTER INSERT ON run BEGIN {add} END",
        f"CREATE TRIGGER run_words_delete AFTER DELETE ON run BEGIN {remove} END",
        f"CREATE TRIGGER run_words_update AFTER UPDATE OF {names} ON run BEGIN {remove} {add} END",
    ):
        op.execute(statement)


def _index_in_postgres() -> None:
    text = " || ' ' || ".join(f"coalesce({name}, '')" for name in COLUMNS)
    words = f"to_tsvector('simple', regexp_replace(left({text}, 150000), '{SEPARATORS}', ' ', 'g'))"
    op.execute("DROP INDEX run_words")
    op.execute(f"CREATE INDEX run_words ON run USING gin ({words})")
