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
from app.api.refusals import JSON_ROUTE_REFUSALS

router = APIRouter(
    prefix="/api/v1",
    # This only describes the token. The access middleware checks it.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses=JSON_ROUTE_REFUSALS,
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
