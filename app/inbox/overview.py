"""The rows of the Inbox. What one automation has in a section folds into one row."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from sqlalchemy import select as select_columns
from sqlmodel import Session, col, select

from app.core.github.trigger import GitHubTrigger
from app.core.problems import Problem
from app.core.runs.statuses import Concern, Status
from app.inbox import unread
from app.inbox.unread import Group, Section
from app.runs import approvals
from app.store import findings, github, history
from app.store.history import RunSummary
from app.store.tables import Answer, Approval, Automation, Change, Finding, Run, Turn

FOLDED_SECTIONS = tuple(section for section in Section if section is not Section.APPROVALS)


class Source(NamedTuple):
    """The automation that a row comes from."""

    id: int
    name: str
    # The workspace's folder, or the repository on GitHub. None for Chat.
    repository: str | None
    workspace: str | None
    # False for a cloud automation that GitHub would not start on request.
    can_run_now: bool

    def __str__(self) -> str:
        return f"{self.name} in {self.repository}" if self.repository else self.name


class Size(NamedTuple):
    files: int
    insertions: int
    deletions: int
    is_split: bool


class RunEntry(NamedTuple):
    run: RunSummary
    concern: Concern | None
    # What the run asks of the user or tells them, in a line.
    text: str
    size: Size | None


class Asking(NamedTuple):
    approval: Approval
    # None in an assistant conversation or a trial.
    source: Source | None


@dataclass(frozen=True)
class Row:
    group: Group
    source: Source
    # The newest run, or one of the most severe findings.
    first: RunEntry | Finding

    @property
    def key(self) -> str:
        return f"{self.group.section}:{self.source.id}"

    @property
    def item(self) -> str:
        """Names all that the row holds for an action, and nothing that comes later."""
        return f"{self.key}:{self.group.newest_run_id}"


def asking(tx: Session) -> list[Asking]:
    waiting = approvals.waiting(tx)
    found = sources(tx, {each.automation_id for each in waiting if each.automation_id})
    return [Asking(each.approval, found.get(each.automation_id or 0)) for each in waiting]


def rows(tx: Session, groups: Sequence[Group]) -> list[Row]:
    if not groups:
        return []
    named = sources(tx, {group.automation_id for group in groups})
    worst = {
        each.id: each
        for each in findings.with_ids(tx, [group.worst_id for group in groups if group.worst_id])
    }
    newest = {
        each.run.id: each
        for each in run_entries(tx, [group.newest_run_id for group in groups if not group.worst_id])
    }
    firsts = [
        worst.get(each.worst_id) if each.worst_id else newest.get(each.newest_run_id) for each in groups
    ]
    # A read takes no lock, so an automation may have been deleted since it was counted.
    return [
        Row(group, named[group.automation_id], first)
        for group, first in zip(groups, firsts, strict=True)
        if first and group.automation_id in named
    ]


def entries(tx: Session, group: Group, *, now: datetime, limit: int) -> Sequence[RunEntry | Finding]:
    """Returns the runs or findings that a row shows when it is unfolded."""
    if group.section is Section.FINDINGS:
        return findings.unread_of(tx, group.automation_id, now=now, limit=limit)
    return run_entries(tx, unread.run_ids(tx, group, limit=limit))


def run_entries(tx: Session, run_ids: Collection[int]) -> list[RunEntry]:
    if not run_ids:
        return []
    concerns = dict(tx.exec(select(Run.id, col(Run.unread_for)).where(col(Run.id).in_(run_ids))).all())
    changes = select_columns(
        col(Change.run_id),
        col(Change.files),
        col(Change.insertions),
        col(Change.deletions),
        col(Change.is_split),
    )
    sizes = {
        run_id: Size._make(size)
        for run_id, *size in tx.connection().execute(changes.where(col(Change.run_id).in_(run_ids)))
    }
    return [
        RunEntry(run, concerns.get(run.id), _text(tx, run, concerns.get(run.id)), sizes.get(run.id))
        for run in history.summaries_of(tx, run_ids)
    ]


def sources(tx: Session, automation_ids: Iterable[int]) -> dict[int, Source]:
    if not (wanted := set(automation_ids)):
        return {}
    states = github.states_of(tx, wanted)
    return {
        each.id: Source(
            each.id, each.name, _repository(each), each.workspace, states[each.id].can_run_now(each)
        )
        for each in tx.exec(select(Automation).where(col(Automation.id).in_(wanted)))
    }


def _repository(automation: Automation) -> str | None:
    if automation.workspace:
        return PurePath(automation.workspace).name or automation.workspace
    try:
        definition = automation.definition
    except Problem:
        return None
    if definition.cloud:
        return definition.cloud.repository
    return definition.trigger.repository if isinstance(definition.trigger, GitHubTrigger) else None


def _text(tx: Session, run: RunSummary, concern: Concern | None) -> str:
    if concern is Concern.FOLLOW_UP_FAILED:
        failed = select(Turn).where(Turn.run_id == run.id, Turn.status == Status.FAILED)
        if turn := tx.exec(failed.order_by(col(Turn.id).desc())).first():
            what = "On today's base:" if turn.cause.is_on_todays_base else "A follow-up failed."
            return f"{what} {turn.message}"
    if concern is Concern.APPROVAL_EXPIRED:
        expired = select(Approval).where(Approval.run_id == run.id, Approval.answer == Answer.EXPIRED)
        if approval := tx.exec(expired.order_by(col(Approval.id).desc())).first():
            return f"An approval expired, so this was refused: {approval.action.subject}"
    if run.status is Status.COMPLETED and run.warnings:
        return run.warnings[0].message
    return run.summary if run.checked and run.summary else run.message or run.summary
