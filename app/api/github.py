"""API routes for the connection to GitHub, cloud automations, and a run's work on GitHub.

`app.cloud` is imported where it is used, since its HTTP library would add 6 MiB to every server.
"""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from app.api.parameters import BlankIsNone, Ctx, Page
from app.api.schemas import Reply
from app.core.fields import Repository, StorableText, StrictModel
from app.core.github.account import Account
from app.core.github.event import RepositoryEvent
from app.core.text.formatting import counted
from app.store import github, runs
from app.store.tables import CloudTask

router = APIRouter(tags=["github"])


class Connection(StrictModel):
    token: StorableText = Field("", description="Left out, the saved one stays, or the GitHub CLI's is used.")
    url: StorableText = Field("", description="The API's root. Left out, it stays as it is.")


class Refreshed(Reply):
    found: int


class CloudTaskOut(Reply):
    repository: str
    task_id: str | None
    issue_number: int | None
    url: str
    branch: str | None
    pull_number: int | None
    pull_url: str | None


class GitHubWork(Reply):
    event: RepositoryEvent | None
    task: CloudTaskOut | None


@router.get("/github/account")
def get_github_account(ctx: Ctx) -> Account:
    """Asks GitHub which account the token belongs to. The token is never returned."""
    from app.cloud import connection

    return connection.account(ctx)


@router.put("/github/account")
def connect_github(ctx: Ctx, page: Page, body: Connection) -> Account:
    """Saves the token and the address, if GitHub accepts them."""
    from app.cloud import connection

    connection.save(ctx, token=body.token, url=body.url)
    page.say("GitHub is connected.")
    return connection.account(ctx)


@router.delete("/github/account", status_code=204)
def forget_github_token(ctx: Ctx, page: Page) -> None:
    """Removes the saved token. The GitHub CLI's is then used, if there is one."""
    from app.cloud import connection

    connection.forget_token(ctx)
    page.say("The token is removed. It is still valid on GitHub.")


@router.post("/cloud/refresh")
def refresh_cloud(
    ctx: Ctx, page: Page, repository: Annotated[Repository | None, BlankIsNone] = None
) -> Refreshed:
    """Reads cloud automations and their runs from GitHub. `repository` is one more place to look."""
    from app.cloud import mirror

    found = mirror.refresh_all(ctx, also=repository)
    page.say(f"Found {counted(found, 'cloud automation')} on GitHub.")
    return Refreshed(found=found)


@router.post("/automations/{automation_id:int}/refresh")
def refresh_cloud_automation(ctx: Ctx, page: Page, automation_id: int) -> Refreshed:
    """Reads one cloud automation and its runs from GitHub. If it is not found there, it is deleted here."""
    from app.cloud import mirror

    if mirror.refresh_one(ctx, automation_id):
        page.say("Up to date with GitHub.")
        return Refreshed(found=1)
    page.go("/")
    return Refreshed(found=0)


@router.get("/runs/{run_id:int}/github")
def get_github_work(ctx: Ctx, run_id: int) -> GitHubWork:
    """Returns the event that started the run, and the task on GitHub that it stands for."""
    with ctx.db.read() as tx:
        task = tx.get(CloudTask, runs.get(tx, run_id).id)
        return GitHubWork(
            event=github.event_of(tx, run_id), task=CloudTaskOut.model_validate(task) if task else None
        )
