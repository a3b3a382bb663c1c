"""The dashboard's actions that call GitHub. Showing a page never does."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from app.automations import preferences
from app.core.fields import Repository
from app.core.problems import Unavailable
from app.core.text.formatting import counted
from app.runs.delivery import actions as delivery
from app.runs.review import pull_requests
from app.web.rendering import BlankIsNone, Ctx, FormText, action_result, fragment

router = APIRouter()


@router.get("/settings/github")
def show_account(request: Request, ctx: Ctx) -> Response:
    """It is a separate request, so that Settings never waits for GitHub."""
    from app.cloud import connection

    return fragment(request, "github/account_update.html", account=connection.account(ctx))


@router.post("/settings/github")
def connect(ctx: Ctx, token: FormText = "", url: FormText = "") -> Response:
    from app.cloud import connection

    connection.save(ctx, token=token, url=url)
    return action_result(say="GitHub is connected.")


@router.post("/settings/github/forget")
def forget_token(ctx: Ctx) -> Response:
    from app.cloud import connection

    connection.forget_token(ctx)
    return action_result(say="The token is removed. It is still valid on GitHub.")


@router.post("/cloud/refresh")
def refresh_all(ctx: Ctx, repository: Annotated[Repository | None, BlankIsNone, Form()] = None) -> Response:
    from app.cloud import refreshing

    found = refreshing.refresh_all(ctx, also=repository)
    return action_result(say=f"Found {counted(found, 'cloud automation')} on GitHub.")


@router.post("/automations/{automation_id:int}/refresh")
def refresh_one(ctx: Ctx, automation_id: int) -> Response:
    from app.cloud import refreshing

    return (
        action_result(say="Up to date with GitHub.")
        if refreshing.refresh_one(ctx, automation_id)
        else action_result(go="/")
    )


@router.post("/settings/cloud/{to}")
def show_or_hide_cloud(ctx: Ctx, to: Literal["shown", "hidden"]) -> Response:
    preferences.change(ctx, cloud_hidden=to == "hidden")
    return action_result()


@router.get("/runs/{run_id:int}/pull-request")
def offer_pull_request(request: Request, ctx: Ctx, run_id: int) -> Response:
    """Renders the button, if it can work. It is a separate request, since it runs git, perhaps remotely."""
    try:
        is_offered = pull_requests.can_be_offered(ctx, run_id)
    except Unavailable:
        # The button's own request then names the host that is away.
        is_offered = True
    return fragment(request, "github/pull_request_update.html", run_id=run_id, is_offered=is_offered)


@router.post("/runs/{run_id:int}/pull-request")
def open_pull_request(ctx: Ctx, run_id: int) -> Response:
    delivery.open_pull_request(ctx, run_id)
    return action_result(say="The branch is pushed, and its draft pull request is open.")
