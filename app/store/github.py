"""Queries the stored state of GitHub triggers, cloud automations and their tasks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, func, select

from app.core.github.cloud import ON_GITHUB
from app.core.github.event import RepositoryEvent
from app.store import events
from app.store.events import IS_WAITING
from app.store.runs import IS_ACTIVE
from app.store.tables import Automation, CloudLink, CloudTask, QueuedEvent, Run, Watch


@dataclass(frozen=True)
class GitHubState:
    """An automation's link to GitHub, its latest problem there, and its number of waiting events."""

    link: CloudLink | None = None
    problem: str | None = None
    waiting_events: int = 0

    def can_run_now(self, automation: Automation) -> bool:
        definition = self.link and automation.readable_definition
        return not (self.link and definition and self.link.why_no_run_now(definition))


def states_of(tx: Session, automation_ids: Collection[int]) -> dict[int, GitHubState]:
    linked = tx.exec(select(CloudLink).where(col(CloudLink.automation_id).in_(automation_ids)))
    watches = select(Watch.automation_id, Watch.problem).where(col(Watch.automation_id).in_(automation_ids))
    queues = (
        select(QueuedEvent.automation_id, func.count())
        .where(IS_WAITING)
        .group_by(col(QueuedEvent.automation_id))
    )
    cloud = {link.automation_id: GitHubState(link, link.problem) for link in linked}
    problems, waiting = dict(tx.exec(watches).all()), dict(tx.exec(queues).all())
    return {
        each: cloud.get(each) or GitHubState(None, problems.get(each), waiting.get(each, 0))
        for each in automation_ids
    }


def state_of(tx: Session, automation_id: int) -> GitHubState:
    return states_of(tx, [automation_id])[automation_id]


def watching(tx: Session) -> Sequence[int]:
    """Returns the ids of the automations whose repositories must be polled."""
    query = select(Watch.automation_id).join(Automation).where(Automation.enabled)
    return tx.exec(query.order_by(col(Watch.automation_id))).all()


def refused_watches(tx: Session) -> dict[str, list[str]]:
    """Returns each problem that keeps events from starting runs, with the names of its automations."""
    found: dict[str, list[str]] = {}
    for problem, name in tx.exec(
        select(Watch.problem, Automation.name).join(Automation).where(Watch.is_refused)
    ):
        found.setdefault(problem or "", []).append(name)
    return found


def tasks_under_way(tx: Session) -> Sequence[tuple[Run, CloudTask]]:
    return tx.exec(select(Run, CloudTask).join(CloudTask).where(IS_ACTIVE, Run.executor == ON_GITHUB)).all()


def event_of(tx: Session, run_id: int) -> RepositoryEvent | None:
    """Returns the event that started the run, if it came from GitHub."""
    return event if isinstance(event := events.event_of(tx, run_id), RepositoryEvent) else None
