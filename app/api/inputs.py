"""API routes for what runs are given from outside: webhooks and secrets."""

from fastapi import APIRouter
from pydantic import BaseModel, SecretStr

from app.api.schemas import Ctx, Listing, Paging
from app.automations.triggers import webhook
from app.core.fields import StrictModel
from app.system import secret_store

router = APIRouter(tags=["automations"])


class SecretValue(StrictModel):
    value: SecretStr


class SecretOut(BaseModel):
    name: str


@router.get("/automations/{automation_id:int}/webhook")
def get_webhook(ctx: Ctx, automation_id: int) -> webhook.Endpoint:
    return webhook.endpoint(ctx, automation_id)


@router.post("/automations/{automation_id:int}/webhook/secret")
def replace_webhook_secret(ctx: Ctx, automation_id: int) -> webhook.Endpoint:
    """The earlier secret stops working at once."""
    return webhook.replace_secret(ctx, automation_id)


@router.get("/secrets")
def list_secrets(ctx: Ctx, paging: Paging) -> Listing[SecretOut]:
    """Their names. No route returns a value."""
    return paging.listing([SecretOut(name=name) for name in secret_store.names(ctx.folder)])


@router.put("/secrets/{name}")
def save_secret(ctx: Ctx, name: str, body: SecretValue) -> SecretOut:
    secret_store.save(ctx.folder, name, body.value.get_secret_value())
    return SecretOut(name=name)


@router.delete("/secrets/{name}", status_code=204)
def remove_secret(ctx: Ctx, name: str) -> None:
    secret_store.remove(ctx.folder, name)
