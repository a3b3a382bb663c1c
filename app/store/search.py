"""Finds rows by their words, with the database's own index: FTS5 in SQLite, and GIN in PostgreSQL.

Migrations make the indexes, and the database keeps them in step with their tables. A migration that
rebuilds one of those tables in SQLite must make its triggers again.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, column, literal_column, table
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import SelectOfScalar

from app.core.text.search import SEPARATORS, Passage, passage, terms_in
from app.core.text.terminal import plain
from app.store import events, sessions
from app.store.tables import Activity, Finding, FindingMention, Run

# PostgreSQL refuses a row with a megabyte of different words.
POSTGRES_CHARACTERS = 150_000
MOST_ENDINGS = 16
# The parts of a tool call, a command or a decision that are shown as text.
SHOWN_PARTS = ("subject", "command", "input", "output", "why")


def index_failure(tx: Session, run: Run) -> None:
    """Stores what a failed run's page shows: its evidence, its event, and both ends of its session."""
    event, last = events.event_of(tx, run.id), sessions.window(tx, run.id)
    first = sessions.window(tx, run.id, until=min(last.earlier or 0, sessions.WINDOW_BYTES))
    shown = [run.evidence, *(each.message for each in run.warnings or ())]
    shown += [event.title, event.content] if event else []
    # The end comes first, since PostgreSQL indexes only the start of a long text.
    for block in (*last.blocks, *first.blocks):
        # What Dawnrun adds to a prompt is much the same in every run.
        if block.kind != "context":
            shown += [block.text, *map(block.data.get, SHOWN_PARTS)]
    lines = (line for text in shown if text for line in plain(text).splitlines())
    run.failure_text = "\n".join(dict.fromkeys(lines))


def passages(tx: Session, run_ids: Collection[int], typed: str) -> dict[int, Passage]:
    """Returns a passage from each run's own text, or else from a finding. One found by name may have none."""
    # Where several texts have the words, the last one's passage stays.
    texts = select(Run.id, Run.failure_text, Run.output, Run.message).where(col(Run.id).in_(run_ids))
    found = {
        run_id: words
        for run_id, *parts in tx.exec(texts)
        for part in parts
        if (words := passage(part or "", typed))
    }
    if not (terms := terms_in(typed)) or not (others := set(run_ids) - found.keys()):
        return found
    mentions = select(FindingMention.run_id, func.min(FindingMention.finding_id)).where(
        col(FindingMention.run_id).in_(others),
        (col(FindingMention.finding_id) + 0).in_(FINDINGS.narrow(tx, select(Finding.id), terms)),
    )
    for run_id, finding_id in tx.exec(mentions.group_by(col(FindingMention.run_id))).all():
        if finding := tx.get(Finding, finding_id):
            found[run_id] = passage(f"{finding.in_a_line()} · {finding.body} · {finding.key}", typed)
    return found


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
        """Returns the very expression that the index was made from, since no other uses it."""
        text = " || ' ' || ".join(f"coalesce({self.model.__tablename__}.{name}, '')" for name in self.columns)
        spaced = f"regexp_replace(left({text}, {POSTGRES_CHARACTERS}), '{SEPARATORS}', ' ', 'g')"
        return f"to_tsvector('simple', {spaced})"


RUNS = WordIndex(Run, ("message", "failure_text", "output"))
FINDINGS = WordIndex(Finding, ("title", "path", "key", "body"))
ACTIVITY = WordIndex(Activity, ("subject", "automation_name"))


def is_index(name: str) -> bool:
    """Returns whether this is one of the indexes, or a table that SQLite keeps one in."""
    return bool(re.fullmatch(r"(run|finding|activity)_words(_\w+)?", name))
