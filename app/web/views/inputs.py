"""The dashboard's actions for what runs are given from outside: input, webhooks and secrets."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from app.automations import targets
from app.automations.triggers import webhook
from app.core.fields import StorableText
from app.system import secret_store
from app.web.rendering import Ctx, FormText, action_result, fragment

router = APIRouter()


@router.post("/automations/{automation_id:int}/run-with-input")
def run_with_input(ctx: Ctx, automation_id: int, input: Annotated[StorableText, Form()] = "") -> Response:
    run, _ = targets.run_now(ctx, automation_id, given=input.replace("\r\n", "\n"))
    return action_result(go=f"/runs/{run.id}")


@router.get("/automations/{automation_id:int}/webhook")
def show_webhook(request: Request, ctx: Ctx, automation_id: int) -> Response:
    """A request of its own, so that the secret is in the page only once the user asks for it."""
    endpoint = webhook.endpoint(ctx, automation_id)
    return fragment(request, "history/webhook_update.html", endpoint=endpoint, automation_id=automation_id)


@router.post("/automations/{automation_id:int}/webhook/secret")
def replace_webhook_secret(request: Request, ctx: Ctx, automation_id: int) -> Response:
    webhook.replace_secret(ctx, automation_id)
    return show_webhook(request, ctx, automation_id)


@router.post("/settings/secrets")
def save_secret(ctx: Ctx, name: FormText = "", value: Annotated[str, Form()] = "") -> Response:
    secret_store.save(ctx.folder, name.strip(), value.replace("\r\n", "\n"))
    return action_result(say=f"Saved {name.strip()}. Name it in an automation, under “What it may do”.")


@router.post("/settings/secrets/{name}/remove")
def remove_secret(ctx: Ctx, name: str) -> Response:
    secret_store.remove(ctx.folder, name)
    return action_result()
