"""The rows of the Inbox. What one automation has in a section folds into one row."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session, col, select

from app.core.github.trigger import GitHubTrigger
from app.core.runs.statuses import Concern, Status
from app.inbox import unread
from app.inbox.unread import Group, Section
from app.runs import approvals
from app.store import automations, changes, findings, history
from app.store.github import GitHubState
from app.store.tables import Answer, Approval, Automation, Change, CloudLink, Finding, Run, Turn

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


@dataclass(frozen=True)
class RunEntry:
    run: Run
    # What the run asks of the user or tells them, in a line.
    text: str
    change: Change | None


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
    named = sources(tx, {group.automation_id for group in groups})
    worst = findings.worst_first(tx, col(Finding.id).in_([group.worst_id for group in groups]))
    newest = run_entries(tx, [group.newest_run_id for group in groups if not group.worst_id])
    finding_by_id, run_by_id = {each.id: each for each in worst}, {each.run.id: each for each in newest}
    # A read takes no lock, so an automation may have been deleted since it was counted.
    return [
        Row(each, named[each.automation_id], first)
        for each in groups
        if (first := finding_by_id.get(each.worst_id) if each.worst_id else run_by_id.get(each.newest_run_id))
        and each.automation_id in named
    ]


def entries(tx: Session, group: Group, *, now: datetime, limit: int) -> Sequence[RunEntry | Finding]:
    """Returns the runs or findings that a row shows when it is unfolded."""
    if group.section is Section.FINDINGS:
        return findings.worst_first(
            tx, Finding.automation_id == group.automation_id, findings.is_unread(now), limit=limit
        )
    return run_entries(tx, unread.run_ids(tx, group, limit=limit))


def run_entries(tx: Session, run_ids: Collection[int]) -> list[RunEntry]:
    return [
        RunEntry(run, _text(tx, run), changes.outline(tx, run.id) if run.change_state else None)
        for run in history.listed(tx, run_ids)
    ]


def sources(tx: Session, automation_ids: Iterable[int]) -> dict[int, Source]:
    found = (
        select(Automation, CloudLink).outerjoin(CloudLink).where(col(Automation.id).in_(set(automation_ids)))
    )
    labels = automations.workspace_labels(tx)
    return {
        each.id: Source(
            each.id,
            each.name,
            _repository(each, link, labels),
            each.workspace,
            GitHubState(link).can_run_now(each),
        )
        for each, link in tx.exec(found)
    }


def _repository(automation: Automation, link: CloudLink | None, labels: Mapping[str, str]) -> str | None:
    if automation.workspace:
        return labels.get(automation.workspace, automation.workspace)
    if not ((link or automation.trigger_kind == "github") and (definition := automation.readable_definition)):
        return None
    if definition.cloud:
        return definition.cloud.repository
    return definition.trigger.repository if isinstance(definition.trigger, GitHubTrigger) else None


def _text(tx: Session, run: Run) -> str:
    if run.unread_for is Concern.FOLLOW_UP_FAILED:
        failed = select(Turn).where(Turn.run_id == run.id, Turn.status == Status.FAILED)
        if turn := tx.exec(failed.order_by(col(Turn.id).desc())).first():
            what = "On today's base:" if turn.cause.is_on_todays_base else "A follow-up failed."
            return f"{what} {turn.message}"
    if run.unread_for is Concern.APPROVAL_EXPIRED:
        expired = select(Approval).where(Approval.run_id == run.id, Approval.answer == Answer.EXPIRED)
        if approval := tx.exec(expired.order_by(col(Approval.id).desc())).first():
            return f"An approval expired, so this was refused: {approval.action.subject}"
    if run.status is Status.COMPLETED and run.warnings:
        return run.warnings[0].message
    return run.summary if run.checked and run.summary else run.message or run.summary
