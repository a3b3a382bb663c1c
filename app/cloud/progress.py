"""Updates a run's row from its status on GitHub."""

from dataclasses import dataclass, field
from datetime import datetime

from sqlmodel import Session

from app.context import Context
from app.core.github.cloud import ON_GITHUB, Progress
from app.core.preferences import AlertKind
from app.core.runs.statuses import ACTIVE, Cause, Reason, RunFailed, RunStopped, Status
from app.outbox import alerting
from app.runs.steps import record
from app.store import automations, runs
from app.store.tables import Automation, CloudLink, CloudTask, Run


@dataclass(frozen=True)
class RemoteStatus:
    progress: Progress
    # Fields of the run's CloudTask.
    links: dict[str, object] = field(default_factory=dict)
    # When GitHub last changed it, which may be long ago if this machine slept.
    at: datetime | None = None

    def differs_from(self, run: Run, task: CloudTask) -> bool:
        moved = self.progress.status not in (run.status, Status.PENDING)
        return moved or self.progress.message != run.message or not self.links.items() <= dict(task).items()


def add_run(
    tx: Session, automation: Automation, link: CloudLink, cause: Cause, *, at: datetime, task_id: str | None
) -> Run:
    run = runs.add(tx, automation, cause, now=at)
    run.executor = ON_GITHUB
    tx.add(CloudTask(run_id=run.id, repository=link.repository, task_id=task_id, url=link.url))
    return run


def save_status(ctx: Context, tx: Session, run_id: int, latest: RemoteStatus) -> None:
    run, task, progress = tx.get(Run, run_id), tx.get(CloudTask, run_id), latest.progress
    # Another server, or Refresh, may have been quicker.
    if not (run and task and run.is_active):
        return
    task.sqlmodel_update(latest.links)
    run.message = progress.message
    if progress.status is not Status.PENDING:
        runs.move(tx, run.id, Status.RUNNING, now=run.created_at)
    if progress.status in ACTIVE:
        return
    if progress.status is Status.COMPLETED:
        run.summary, run.output = _result(task)
    ended_at = max(latest.at or ctx.clock.now(), run.started_at or run.created_at)
    if run.definition.cloud:
        _end_cloud_run(ctx, tx, run, progress, at=ended_at)
    else:
        _end_handed_over_run(ctx, tx, run, progress, at=ended_at, tip=task.tip)


def _end_cloud_run(ctx: Context, tx: Session, run: Run, progress: Progress, *, at: datetime) -> None:
    """Ends a cloud automation's run, and raises its alert.

    Failures never pause the automation, since GitHub would go on running it.
    """
    runs.move(tx, run.id, progress.status, now=at, reason=progress.reason)
    is_old = run.created_at < _automation_of(tx, run).created_at
    if is_old or progress.status is Status.CANCELLED:
        return
    run.unread_since = now = ctx.clock.now()
    if progress.status is Status.COMPLETED:
        alerting.raise_alert(tx, AlertKind.FINDING, run, run.output or "", now=now)
    elif run.cause is not Cause.MANUAL:
        alerting.raise_alert(tx, AlertKind.FAILURE, run, run.message or "", now=now)


def _end_handed_over_run(
    ctx: Context, tx: Session, run: Run, progress: Progress, *, at: datetime, tip: str | None
) -> None:
    kind = RunStopped if progress.reason is Reason.STOPPED else RunFailed
    ending = kind(progress.reason, progress.message or "") if progress.reason else None
    record.conclude(tx, run, ending, now=at, zone=ctx.clock.zone())
    if ending is None:
        record.advance_mark(tx, run, tip)


def _automation_of(tx: Session, run: Run) -> Automation:
    assert run.automation_id, "only an automation runs on GitHub"
    return automations.get(tx, run.automation_id)


def _result(task: CloudTask) -> tuple[str, str]:
    """Returns the run's summary, and the same with a link. GitHub does not provide the agent's answer."""
    if task.pull_url:
        line, url = f"Copilot opened pull request #{task.pull_number}.", task.pull_url
    elif task.branch_url:
        line, url = f"Copilot pushed the branch {task.branch}.", task.branch_url
    else:
        line, url = "Copilot finished. Its answer is on GitHub.", task.url
    return line, f"{line} {url}"
