"""The JSON API, under /api/v1."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from app.api import (
    alert_addresses,
    automations,
    brief,
    catalog,
    changes,
    files,
    findings,
    groups,
    hosts,
    inbox,
    inputs,
    outbox,
    plugins,
    runs,
    workspaces,
)
from app.api.schemas import Mistake

REFUSALS = {
    400: "The body cannot be read",
    401: "No valid token",
    403: "A foreign Host, or a cross-site write",
    404: "No such thing",
    409: "The present state does not allow it",
    413: "The body is past 1 MiB",
    422: "Bad input",
    503: "The database or another service is away",
}

router = APIRouter(
    prefix="/api/v1",
    # This only describes the token. The access middleware checks it.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={status: {"model": Mistake, "description": meaning} for status, meaning in REFUSALS.items()},
    generate_unique_id_function=lambda route: route.name,
)
for part in (
    automations,
    groups,
    files,
    runs,
    changes,
    brief,
    catalog,
    hosts,
    workspaces,
    inputs,
    outbox,
    findings,
    inbox,
    plugins,
    alert_addresses,
):
    router.include_router(part.router)
