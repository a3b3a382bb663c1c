"""Finds rows by their words, with the database's own index: FTS5 in SQLite, and GIN in PostgreSQL.

Migrations make the indexes, and the database keeps them in step with their tables. A migration that
rebuilds one of those tables in SQLite must make its triggers again.
"""

import re
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, column, func, literal_column, table
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.text.search import SEPARATORS
from app.store.tables import Activity, Run
from app.store.tables.findings import Finding

# PostgreSQL refuses a row with a megabyte of different words.
POSTGRES_CHARACTERS = 150_000
MOST_ENDINGS = 16


@dataclass(frozen=True)
class WordIndex:
    model: Any
    columns: tuple[str, ...]

    def narrow(
        self, tx: Session, query: SelectOfScalar[Any], terms: list[list[str]], *, before: int | None = None
    ) -> SelectOfScalar[Any]:
        """Narrows a query to the rows that have every term, newest first. A term's end may be left off.

        Each `+ 0` makes the planner begin at the index, and not try every row against it.
        """
        row_id, name = col(self.model.id), self.model.__tablename__
        if tx.get_bind().dialect.name == "sqlite":
            index = table(f"{name}_words", column("rowid"), column(f"{name}_words"))
            phrases = " AND ".join(self._phrase_in_sqlite(tx, words) for words in terms)
            query = query.join(index, row_id == index.c.rowid + 0).where(index.c[index.name].match(phrases))
            order: Any = index.c.rowid
        else:
            # No phrases: it keeps the places of words only near the start of a text.
            wanted = " & ".join(" & ".join(f"'{word}'" for word in words) + ":*" for words in terms)
            matches = literal_column(self._words_in_postgres()).bool_op("@@")
            query, order = (
                query.where(matches(func.to_tsquery(literal_column("'simple'"), wanted))),
                row_id + 0,
            )
        return (query if before is None else query.where(order < before)).order_by(order.desc())

    def _phrase_in_sqlite(self, tx: Session, words: list[str]) -> str:
        """Spells out the ways in which the last word can end, where they are few.

        For a whole word FTS5 stops at the end of the page. For a prefix it first gathers every row.
        """
        *first, last = words
        vocabulary = table(f"{self.model.__tablename__}_words_vocabulary", column("term"))
        next_word = select(vocabulary.c.term).where(vocabulary.c.term >= bindparam("start")).limit(1)
        endings, start = list[str](), last.lower()
        while (word := tx.scalar(next_word, {"start": start})) and word.startswith(last.lower()):
            endings.append(word)
            start = f"{word} "
            if len(endings) > MOST_ENDINGS:
                break
        if 0 < len(endings) <= MOST_ENDINGS:
            return "({})".format(" OR ".join(f'"{" ".join([*first, word])}"' for word in endings))
        return f'"{" ".join(words)}"*'

    def _words_in_postgres(self) -> str:
        """The index is used only where this is the very expression that it was made from."""
        text = " || ' ' || ".join(f"coalesce({self.model.__tablename__}.{name}, '')" for name in self.columns)
        spaced = f"regexp_replace(left({text}, {POSTGRES_CHARACTERS}), '{SEPARATORS}', ' ', 'g')"
        return f"to_tsvector('simple', {spaced})"


RUNS = WordIndex(Run, ("message", "failure_text", "output"))
FINDINGS = WordIndex(Finding, ("title", "path", "key", "body"))
ACTIVITY = WordIndex(Activity, ("subject", "automation_name"))


def is_index(name: str) -> bool:
    """Whether this is one of the indexes, or a table that SQLite keeps one in."""
    return bool(re.fullmatch(r"(run|finding|activity)_words(_\w+)?", name))
