"""API routes for the connection to GitHub, cloud automations, a run's work on GitHub, and pull requests."""

from fastapi import APIRouter
from pydantic import Field

from app.api.schemas import CloudTaskOut, Ctx, GitHubWork, PullRequestOut, Refreshed
from app.core.fields import Repository, StorableText, StrictModel
from app.core.github.account import Account
from app.runs.delivery import actions as delivery
from app.store import github, runs
from app.store.tables import CloudTask

router = APIRouter()


class Connection(StrictModel):
    token: StorableText = Field("", description="Left out, the saved one stays, or the GitHub CLI's is used.")
    url: StorableText = Field("", description="The API's root. Left out, it stays as it is.")


@router.get("/github/account")
def get_github_account(ctx: Ctx) -> Account:
    """Asks GitHub which account the token belongs to. The token is never returned."""
    from app.cloud import connection

    return connection.account(ctx)


@router.put("/github/account")
def connect_github(ctx: Ctx, body: Connection) -> Account:
    """Saves the token and the address, if GitHub accepts them."""
    from app.cloud import connection

    connection.save(ctx, token=body.token, url=body.url)
    return connection.account(ctx)


@router.delete("/github/account", status_code=204)
def forget_github_token(ctx: Ctx) -> None:
    """Removes the saved token. The GitHub CLI's is then used, if there is one."""
    from app.cloud import connection

    connection.forget_token(ctx)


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
