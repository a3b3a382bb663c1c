"""Puts the API's routes under /api/v1, and lists the refusals that any of them may answer with."""

import warnings

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from pydantic.warnings import UnsupportedFieldAttributeWarning

from app.api import (
    automations,
    changes,
    files,
    findings,
    github,
    groups,
    hosts,
    inbox,
    outbox,
    plugins,
    runs,
    settings,
    workspaces,
)

SUBJECTS = (
    *(automations, groups, files, runs, changes, findings, inbox),
    *(outbox, github, plugins, workspaces, hosts, settings),
)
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
# Naming the model instead would list it under each route's own media type, and cost a validator for each.
_MISTAKE = {"application/json": {"schema": {"$ref": "#/components/schemas/Mistake"}}}


def add_api(app: FastAPI) -> None:
    # FastAPI's own wrapping of a body draws this. It hides it only for validators that are built at once.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    for subject in SUBJECTS:
        app.include_router(
            subject.router,
            prefix="/api/v1",
            # This only describes the token. The access middleware checks it.
            dependencies=[Depends(HTTPBearer(auto_error=False))],
            responses={status: {"description": why, "content": _MISTAKE} for status, why in REFUSALS.items()},
            generate_unique_id_function=lambda route: route.name,
        )
