"""Sums up each workspace from the runs, changes and findings of the automations that work in it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, case
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, func, select
from sqlmodel.sql.expression import Select

from app.core.definition import UPDATER_AGENT
from app.core.groups import folder_labels
from app.core.runs.findings import FindingState
from app.core.runs.statuses import ACTIVE, Cause, CheckResult, Status, TurnCause
from app.store import findings
from app.store.changes import IS_OPEN
from app.store.tables import TURN_IS_OPEN, Automation, Change, ChangeState, Finding, Run, RunEvidence, Turn

NIGHTS = 14
_later = aliased(Run)
# A run for an event may start at another branch's commit, which says nothing of the base.
_IS_ON_THE_BASE = col(Run.cause) != Cause.EVENT


def _went_well(run: type[Run]) -> ColumnElement[bool]:
    # Wider than `found_passing`: the run may have been skipped for a budget or a change that waits.
    found_nothing_to_fix = (col(run.status) == Status.SKIPPED) & (col(run.check_before) == CheckResult.PASSED)
    return (col(run.status) == Status.COMPLETED) | found_nothing_to_fix


Outcome = Literal["running", "failed", "tests_failed", "warned", "completed", "skipped"]
# A run has the first outcome that fits it, and a night the first that any of its runs has.
_OUTCOMES: dict[Outcome, ColumnElement[bool]] = {
    "running": col(Run.status).in_(ACTIVE),
    "failed": col(Run.status) == Status.FAILED,
    "tests_failed": (col(Run.check_before) == CheckResult.FAILED) & _IS_ON_THE_BASE,
    "warned": col(Run.warnings).is_not(None),
    "completed": _went_well(Run),
    "skipped": col(Run.id).is_not(None),
}
# The count of a repository that a finding adds to, by the start of its key.
_KIND = case(
    (col(Finding.key).regexp_match("^(test|lint|check|setup):"), "known_failures"),
    (col(Finding.key).startswith("flaky:"), "flakes"),
    (col(Finding.key).startswith("update:"), "updates_held_back"),
    else_="findings",
)


@dataclass(frozen=True)
class BaseCheck:
    run_id: int
    at: datetime
    passed: bool
    summary: str


@dataclass(frozen=True)
class OpenChange:
    run_id: int
    summary: str
    checked: bool


@dataclass(frozen=True)
class Night:
    day: date
    # Both are None if nothing ran.
    outcome: Outcome | None = None
    run_id: int | None = None


@dataclass
class Repository:
    workspace: str
    name: str
    automation_ids: list[int] = field(default_factory=list)
    tests: BaseCheck | None = None
    known_failures: int = 0
    flakes: int = 0
    # The updater's open changes, and all others.
    updates: list[OpenChange] = field(default_factory=list)
    changes: list[OpenChange] = field(default_factory=list)
    updates_held_back: int = 0
    findings: int = 0
    # The oldest first, and today last.
    nights: tuple[Night, ...] = ()

    @property
    def last_night(self) -> Night:
        """The latest on which anything ran, or else today."""
        return next((each for each in reversed(self.nights) if each.outcome), self.nights[-1])

    def place_in_list(self) -> tuple[bool, bool, str]:
        """Returns its sort key: failing ones come first, and then those with something to merge."""
        fails = (self.tests and not self.tests.passed) or self.last_night.outcome == "failed"
        return not fails, not (self.updates or self.changes), self.name.casefold()


def listed(tx: Session, *, now: datetime, zone: ZoneInfo) -> list[Repository]:
    in_one = select(Automation.id, Automation.workspace).where(col(Automation.workspace).is_not(None))
    folders = {number: str(folder) for number, folder in tx.exec(in_one)}
    rows = [Repository(*each) for each in folder_labels({*folders.values()}).items()]
    # A later query may see a workspace that was saved meanwhile. That has its row the next time.
    found = defaultdict(lambda: Repository("", ""), {each.workspace: each for each in rows})
    for number, folder in folders.items():
        found[folder].automation_ids.append(number)
    for folder, check in _base_checks(tx):
        found[folder].tests = check
    for folder, agent, change in _open_changes(tx):
        (found[folder].updates if agent == UPDATER_AGENT else found[folder].changes).append(change)
    for folder, kind, count in tx.exec(_finding_counts(now)):
        setattr(found[folder], kind, count)
    for folder, nights in _nights(tx, folders.values(), now=now, zone=zone).items():
        found[folder].nights = tuple(nights)
    return sorted(rows, key=Repository.place_in_list)


def findings_of(tx: Session, workspace: str, *, now: datetime, limit: int) -> list[tuple[str, Finding]]:
    """Returns the worst of the findings that a repository counts, each with the name of its count."""
    query = select(_KIND, Finding).join(Automation).where(Automation.workspace == workspace, _counts(now))
    return list(tx.exec(query.order_by(*findings.WORST_FIRST).limit(limit)))


def _counts(now: datetime) -> ColumnElement[bool]:
    # A test goes on failing when its finding is snoozed or dismissed.
    still_fails = (col(Finding.state) != FindingState.RESOLVED) & (_KIND == "known_failures")
    return findings.is_in(FindingState.OPEN, now) | still_fails


def _finding_counts(now: datetime) -> Select[str, str, int]:
    """Counts each workspace's findings by kind. A key that two automations report counts once."""
    query = select(Automation.workspace, _KIND.label("kind"), Finding.key).join(Finding)
    keys = query.where(col(Automation.workspace).is_not(None), _counts(now)).distinct().subquery()
    return select(keys.c.workspace, keys.c.kind, func.count()).group_by(keys.c.workspace, keys.c.kind)


def _base_checks(tx: Session) -> Iterator[tuple[str, BaseCheck]]:
    checks = select(func.max(Run.id)).where(
        Run.automation_id == Automation.id, col(Run.check_before).is_not(None), _IS_ON_THE_BASE
    )
    of_each = select(Automation.workspace, checks.scalar_subquery().label("id")).subquery()
    latest = select(func.max(of_each.c.id)).group_by(of_each.c.workspace)
    query = _of_runs(Run.started_at, Run.check_before, RunEvidence.evidence).outerjoin(RunEvidence)
    rows = tx.exec(query.where(col(Run.id).in_(latest))).all()
    failing = [run_id for _, run_id, _, result, _ in rows if result is CheckResult.FAILED]
    mended = _checks_of_merged_fixes(tx, failing)
    for folder, run_id, at, result, evidence in rows:
        passed = result is CheckResult.PASSED
        # Runs from before release 0.3.0 have no evidence.
        summary = "Passing" if passed else (evidence and evidence.what_fails(once_merged=False)) or "Failing"
        yield folder, mended.get(run_id) or BaseCheck(run_id, at, passed, summary)


def _checks_of_merged_fixes(tx: Session, failing_ids: list[int]) -> dict[int, BaseCheck]:
    """Returns, for each failing base, the last check of a merged change that was made on it or after it."""
    failing, its_automation = aliased(Run), aliased(Automation)
    is_newer = (col(Run.base_commit) == failing.base_commit) | (col(Turn.finished_at) > failing.started_at)
    merged = (
        select(failing, Run, col(Turn.finished_at), col(RunEvidence.evidence))
        .join_from(failing, its_automation, col(its_automation.id) == failing.automation_id)
        .join(Automation, col(Automation.workspace) == its_automation.workspace)
        .join_from(Automation, Run)
        .join_from(Run, Change)
        .join_from(Run, Turn)
        .join_from(Run, RunEvidence)
        .where(col(failing.id).in_(failing_ids), Change.state == ChangeState.MERGED, Run.checked, is_newer)
        # A follow-up may be a mere question about a change that was merged long ago.
        .where(_IS_ON_THE_BASE, Turn.cause != TurnCause.FOLLOW_UP, ~TURN_IS_OPEN)
    )
    checks = {}
    for base, fix, at, evidence in tx.exec(merged.order_by(col(Turn.id))):
        if fix.definition.base_branch == base.definition.base_branch:
            left = evidence.what_fails(once_merged=True)
            checks[base.id] = BaseCheck(fix.id, at or fix.at, left is None, left or "Passing")
    return checks


def _open_changes(tx: Session) -> Iterator[tuple[str, str | None, OpenChange]]:
    query = _of_runs(Run.summary, Run.checked, Run.config).join(Change).where(IS_OPEN)
    for folder, run_id, summary, checked, config in tx.exec(query.order_by(col(Run.id).desc())):
        yield (
            folder,
            json.loads(config).get("agent"),
            OpenChange(run_id, summary.partition(" · ")[0], checked),
        )


def _nights(tx: Session, folders: Iterable[str], *, now: datetime, zone: ZoneInfo) -> dict[str, list[Night]]:
    """Returns each night's worst run, leaving out a failure that its automation made good that night."""
    empty = [Night(now.astimezone(zone).date() - timedelta(days=ago)) for ago in reversed(range(NIGHTS))]
    midnights = [datetime.combine(each.day, time.min, zone) for each in empty]

    def day_of(run: type[Run]) -> ColumnElement[int]:
        return case(*reversed([(col(run.created_at) >= at, index) for index, at in enumerate(midnights)]))

    same_night = _later.automation_id == Run.automation_id, _later.id > Run.id, day_of(_later) == day_of(Run)
    stands = (col(Run.status) != Status.FAILED) | ~select(_later.id).where(
        *same_night, _went_well(_later)
    ).exists()
    rank = case(*((fits, index) for index, fits in enumerate(_OUTCOMES.values())))
    recent = col(Run.created_at) >= midnights[0]
    runs = _of_runs(day_of(Run).label("day"), rank.label("rank")).where(recent, stands).subquery()
    alike = runs.c.workspace, runs.c.day, runs.c.rank
    latest = select(*alike, func.max(runs.c.id)).group_by(*alike).order_by(runs.c.rank)
    nights, outcomes = {folder: [*empty] for folder in folders}, list(_OUTCOMES)
    for folder, index, worst, run_id in tx.exec(latest):
        if folder in nights and not nights[folder][index].outcome:
            nights[folder][index] = Night(empty[index].day, outcomes[worst], run_id)
    return nights


def _of_runs(*columns: Any) -> Select[*tuple[Any, ...]]:
    """Selects the workspace and the id of runs that have one, and then these columns."""
    query = (
        Select[*tuple[Any, ...]](col(Automation.workspace), col(Run.id), *columns)
        .select_from(Run)
        .join(Automation)
    )
    return query.where(col(Automation.workspace).is_not(None))
