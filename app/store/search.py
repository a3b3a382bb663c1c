"""Stores the words of a failed run for search, and says where each run that was found has the words."""

from collections.abc import Collection

from sqlmodel import Session, col, func, select

from app.core.text.search import Passage, passage, terms_in
from app.core.text.terminal import plain
from app.store import events, full_text, sessions
from app.store.tables import Run
from app.store.tables.findings import Finding, FindingMention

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
    run.failure_text = "\n".join(map(plain, filter(None, shown)))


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
        (col(FindingMention.finding_id) + 0).in_(full_text.FINDINGS.narrow(tx, select(Finding.id), terms)),
    )
    for run_id, finding_id in tx.exec(mentions.group_by(col(FindingMention.run_id))).all():
        if finding := tx.get(Finding, finding_id):
            found[run_id] = passage(f"{finding.in_a_line()} · {finding.body} · {finding.key}", typed)
    return found
