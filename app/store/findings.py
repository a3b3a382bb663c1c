"""Stores the findings that runs report, and queries them."""

from collections.abc import Collection, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import ColumnElement, case
from sqlmodel import Session, col, delete, func, or_, select

from app.core.problems import NotFound
from app.core.runs.findings import NEWS, FindingState, Mention, Report, Reported, Severity, mention_of
from app.core.runs.statuses import Concern
from app.store import runs
from app.store.pages import Listing, page_of
from app.store.signals import RUNS, announce, run_topic
from app.store.tables import Automation, Finding, FindingMention, Run
from app.store.tables.columns import MAX_ID

RANK = case(*((col(Finding.severity) == each, each.rank) for each in Severity))
WORST_FIRST = (RANK.desc(), col(Finding.news_run_id).desc(), col(Finding.id))
# Open, and marked read by the user.
IS_KNOWN = (col(Finding.state) == FindingState.OPEN) & col(Finding.unread_since).is_(None)


class Mentioned(NamedTuple):
    finding: Finding
    kind: Mention


def get(tx: Session, finding_id: int) -> Finding:
    if finding_id <= MAX_ID and (finding := tx.get(Finding, finding_id)):
        return finding
    raise NotFound(f"There is no finding {finding_id}. It may have been deleted with its automation.")


def is_unread(now: datetime) -> ColumnElement[bool]:
    return col(Finding.unread_since) <= now


def became_unread(since: datetime, now: datetime) -> ColumnElement[bool]:
    return (col(Finding.unread_since) > since) & is_unread(now)


def is_in(
    state: FindingState, now: datetime, automation_id: int | None = None, severity: Severity | None = None
) -> ColumnElement[bool]:
    stored, unread_since = col(Finding.state), col(Finding.unread_since)
    if state is FindingState.SNOOZED:
        wanted = (stored == FindingState.OPEN) & (unread_since > now)
    else:
        wanted = (stored == state) & or_(unread_since.is_(None), is_unread(now))
    if automation_id is not None:
        wanted &= col(Finding.automation_id) == automation_id
    return wanted & (col(Finding.severity) == severity) if severity else wanted


def worst_first(
    tx: Session, *conditions: ColumnElement[bool] | bool, limit: int | None = None
) -> Sequence[Finding]:
    return tx.exec(select(Finding).where(*conditions).order_by(*WORST_FIRST).limit(limit)).all()


def count(tx: Session, *conditions: ColumnElement[bool] | bool) -> int:
    return tx.exec(select(func.count()).select_from(Finding).where(*conditions)).one()


def listed(tx: Session, wanted: ColumnElement[bool], *, cursor: int | None, limit: int) -> Listing[Finding]:
    """Returns a page of findings: the most severe first, or of those that are closed, the latest."""
    query, start = (
        select(Finding).where(wanted).order_by(col(Finding.closed_at).desc(), *WORST_FIRST),
        cursor or 0,
    )
    return page_of(tx.exec(query.offset(start).limit(limit + 1)).all(), limit, lambda _: start + limit)


def next_unread_id(tx: Session, finding_id: int, *, now: datetime) -> int | None:
    """Returns the one after this finding, or the most severe if this one has left the Inbox."""
    ids = tx.exec(select(Finding.id).where(is_unread(now)).order_by(*WORST_FIRST)).all()
    return next(iter(ids[ids.index(finding_id) + 1 :] if finding_id in ids else ids), None)


def latest_fix(tx: Session, finding_id: int) -> int | None:
    """Returns the last run that Fix This started for the finding."""
    fixes = FindingMention.finding_id == finding_id, FindingMention.kind == Mention.FIXING
    return tx.exec(select(func.max(FindingMention.run_id)).where(*fixes)).one()


def fix_again(tx: Session, earlier_run_id: int, run_id: int) -> None:
    """Gives a run the finding that an earlier one was started to fix, if there was one."""
    for finding, kind in of_run(tx, earlier_run_id, [Mention.FIXING]):
        tx.add(FindingMention(run_id=run_id, finding_id=finding.id, kind=kind))


def unresolved(tx: Session, automation_id: int) -> Sequence[Finding]:
    return worst_first(tx, Finding.automation_id == automation_id, Finding.state != FindingState.RESOLVED)


def of_run(tx: Session, run_id: int, kinds: Collection[Mention] = tuple(Mention)) -> list[Mentioned]:
    query = select(Finding, col(FindingMention.kind)).join(FindingMention)
    query = query.where(FindingMention.run_id == run_id, col(FindingMention.kind).in_(kinds))
    return [Mentioned(*row) for row in tx.exec(query.order_by(*WORST_FIRST))]


def count_of_run(tx: Session, run_id: int) -> int:
    return tx.exec(select(func.count()).where(FindingMention.run_id == run_id)).one()


def latest_mentions(tx: Session, finding_id: int, *, limit: int) -> Sequence[FindingMention]:
    query = select(FindingMention).where(FindingMention.finding_id == finding_id)
    return tx.exec(query.order_by(col(FindingMention.run_id).desc()).limit(limit)).all()


def store(tx: Session, run: Run, reported: Reported, *, now: datetime) -> None:
    """Stores a run's new findings, and updates those that it saw again or said were gone."""
    its_own = col(Finding.automation_id) == run.automation_id
    keys = [*reported.reports, *reported.resolutions]
    # A script may call thousands of keys resolved, which is more than a query can name.
    named = col(Finding.key).in_(reported.reports) | (col(Finding.state) == FindingState.OPEN)
    known = {each.key: each for each in tx.exec(select(Finding).where(its_own, named))}
    mentions = {each.finding_id: each for each in tx.exec(select(FindingMention).filter_by(run_id=run.id))}
    kinds = {}
    for key, report in reported.reports.items():
        if key in known:
            kinds[key] = _see_again(known[key], report, run.id, now=now)
        else:
            known[key], kinds[key] = _first_sight(report, run, now=now), Mention.NEW
            tx.add(known[key])
    tx.flush()
    for key in filter(known.__contains__, keys):
        kind, earlier = kinds.get(key, Mention.GONE), mentions.get(known[key].id)
        mention = earlier or FindingMention(run_id=run.id, finding_id=known[key].id, kind=kind)
        if not (kind is Mention.KNOWN and mention.kind in NEWS):
            mention.kind = kind
        if kind is Mention.GONE:
            mention.reason = reported.resolutions[key].reason or None
        tx.add(mention)
    announce(tx, RUNS, run_topic(run.id))


def resolve(finding: Finding, reason: str | None, *, now: datetime) -> None:
    finding.state, finding.reason = FindingState.RESOLVED, reason
    finding.closed_at, finding.unread_since = now, None


def reopen(finding: Finding, *, now: datetime) -> None:
    """Puts a finding back in the Inbox."""
    finding.state, finding.reason = FindingState.OPEN, None
    finding.closed_at, finding.unread_since = None, now


def resolve_gone(tx: Session, run_id: int, *, now: datetime) -> None:
    """Resolves the open findings that the run said were gone."""
    gone = select(Finding, FindingMention).join(FindingMention).filter_by(run_id=run_id, kind=Mention.GONE)
    for finding, mention in tx.exec(gone).all():
        # A follow-up on an old run looks at old code, so it cannot overrule a later run.
        if finding.state is FindingState.OPEN and finding.last_run_id <= run_id:
            resolve(finding, mention.reason, now=now)
            mention.kind = Mention.RESOLVED
            announce(tx, RUNS)


def resolve_keys(tx: Session, run: Run, keys: Collection[str], reason: str, *, now: datetime) -> None:
    """Resolves findings that a run has seen for itself to be gone, dismissed ones too."""
    for finding in unresolved(tx, run.automation_id or 0):
        if finding.key in keys and finding.last_run_id <= run.id:
            resolve(finding, reason, now=now)
            tx.merge(
                FindingMention(run_id=run.id, finding_id=finding.id, kind=Mention.RESOLVED, reason=reason)
            )
    announce(tx, RUNS)


def resolve_mended(tx: Session, run: Run, keys: Collection[str], *, now: datetime) -> None:
    """Resolves the failing tests that a merged change mends, in each automation that tests its branch."""
    where = attrgetter("host", "workspace", "base_branch")
    # The keys of lint and of the check stand for commands, which another automation may not share.
    failing = col(Finding.key).startswith("test:"), Finding.state != FindingState.RESOLVED
    beside = select(Finding, Automation).join(Automation).filter_by(workspace=run.definition.workspace)
    for finding, finder in tx.exec(beside.where(*failing)).all():
        theirs = finder.readable_definition
        if finding.key in keys and theirs and where(theirs) == where(run.definition):
            resolve(finding, f"Its fix, from run {run.id}, is merged.", now=now)


def forget_gone(tx: Session, run_id: int) -> None:
    """Drops what a run that failed said was gone, so that a later follow-up does not make it count."""
    tx.exec(delete(FindingMention).filter_by(run_id=run_id, kind=Mention.GONE))


def read_finished_runs(tx: Session, automation_ids: Collection[int], *, now: datetime) -> dict[int, datetime]:
    """Marks read the runs that were unread only for findings which have all left the Inbox."""
    waiting = select(Finding.news_run_id).where(
        col(Finding.automation_id).in_(automation_ids), is_unread(now)
    )
    theirs = col(Run.automation_id).in_(automation_ids)
    return runs.mark_read(tx, theirs, col(Run.unread_for) == Concern.FINDINGS, col(Run.id).not_in(waiting))


def set_back(tx: Session, *, reached: datetime, now: datetime) -> None:
    """Keeps in the Inbox what was there by a clock that ran ahead. It would now pass for snoozed."""
    for finding in worst_first(tx, col(Finding.unread_since).between(now, reached)):
        finding.unread_since = now
        announce(tx, RUNS)


def _first_sight(report: Report, run: Run, *, now: datetime) -> Finding:
    assert run.automation_id is not None
    return Finding(
        **dict(report),
        automation_id=run.automation_id,
        peak=report.severity,
        unread_since=now,
        news=Mention.NEW,
        news_run_id=run.id,
        first_seen_at=now,
        last_seen_at=now,
        last_run_id=run.id,
    )


def _see_again(finding: Finding, report: Report, run_id: int, *, now: datetime) -> Mention:
    kind = mention_of(report.severity, state=finding.state, peak=finding.peak)
    finding.sqlmodel_update(dict(report))
    finding.times_seen += run_id > finding.last_run_id
    finding.last_seen_at, finding.last_run_id = now, max(run_id, finding.last_run_id)
    if kind in NEWS:
        reopen(finding, now=now)
        finding.news, finding.news_run_id, finding.peak = kind, run_id, report.severity
    return kind
