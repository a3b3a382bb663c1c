"""API routes for cloud automations, a run's work on GitHub, and pull requests."""

from fastapi import APIRouter

from app.api.schemas import CloudTaskOut, Ctx, GitHubWork, PullRequestOut, Refreshed
from app.core.fields import Repository
from app.runs.delivery import actions as delivery
from app.store import github, runs
from app.store.tables import CloudTask

router = APIRouter()


@router.post("/cloud/refresh")
def refresh_cloud(ctx: Ctx, repository: Repository | None = None) -> Refreshed:
    """Reads cloud automations and their runs from GitHub. `repository` is one more place to look."""
    from app.cloud import refreshing

    return Refreshed(found=refreshing.refresh_all(ctx, also=repository))


@router.get("/runs/{run_id:int}/github")
def get_github_work(ctx: Ctx, run_id: int) -> GitHubWork:
    """The event that started the run, and the task on GitHub that it stands for."""
    with ctx.db.read() as tx:
        task = tx.get(CloudTask, runs.get(tx, run_id).id)
        return GitHubWork(
            event=github.event_of(tx, run_id), task=CloudTaskOut.model_validate(task) if task else None
        )


@router.post("/runs/{run_id:int}/pull-request")
def open_pull_request(ctx: Ctx, run_id: int) -> PullRequestOut:
    """Pushes a worktree's checked change and opens a draft pull request. Idempotent."""
    return PullRequestOut(url=delivery.open_pull_request(ctx, run_id))
