"""Automations that GitHub's cloud agent runs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from app.core.fields import Repository, StorableText, StrictModel
from app.core.runs.statuses import Reason, Status

Owner = Literal["personal", "shared"]

CLOUD_AGENT = "copilot-cloud"
# The executor of a run whose work GitHub does. No host claims such a run, and crash recovery skips it.
ON_GITHUB = "github"


class CloudTarget(StrictModel):
    repository: Repository
    # Personal runs act as their creator; shared ones as the Copilot app. GitHub fixes this at creation.
    owner: Owner = "personal"
    # Ids from the repository's tool catalog.
    tools: tuple[StorableText, ...] = ()


class Progress(NamedTuple):
    """The state of a task on GitHub, as a run's status, reason and message."""

    status: Status
    reason: Reason | None = None
    message: str | None = None
    # Fields of the run's CloudTask.
    links: Mapping[str, object] = {}
    # When GitHub last changed it, which may be long ago if this machine slept.
    at: datetime | None = None


_PROGRESS = {
    "queued": Progress(Status.PENDING),
    "in_progress": Progress(Status.RUNNING),
    "waiting_for_user": Progress(Status.RUNNING, message="Needs input on GitHub"),
    "completed": Progress(Status.COMPLETED),
    "idle": Progress(Status.COMPLETED),
    "failed": Progress(Status.FAILED, Reason.AGENT_ERROR, "The task failed. Open it on GitHub for its log."),
    "timed_out": Progress(Status.FAILED, Reason.TIMED_OUT, "The task timed out on GitHub. Ask it for less."),
    "cancelled": Progress(Status.CANCELLED, Reason.STOPPED, "The task was stopped on GitHub."),
}


def progress_of(task_state: str) -> Progress:
    # An ended run can't be reopened, so an unknown state counts as still running.
    unknown = Progress(Status.RUNNING, message=f"GitHub reports {task_state[:40]!r}. Open the task there.")
    return _PROGRESS.get(task_state, unknown)
