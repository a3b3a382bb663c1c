"""Says where each run that a search found has the words."""

from collections.abc import Collection

from sqlmodel import Session, col, func, select

from app.core.text.search import Passage, passage, terms_in
from app.store import full_text
from app.store.tables import Run
from app.store.tables.findings import Finding, FindingMention


def passages(tx: Session, run_ids: Collection[int], typed: str) -> dict[int, Passage]:
    """Returns a passage from each run's answer, or else from a finding. A run found by name may have none."""
    answers = tx.exec(select(Run.id, Run.output).where(col(Run.id).in_(run_ids)))
    found = {run_id: words for run_id, output in answers if (words := passage(output or "", typed))}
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
