"""Adds the dashboard's views and actions, but for those of its first page, which are in `dashboard`."""

from fastapi import FastAPI

from app.assistant.proposals import Proposal
from app.web import webhooks
from app.web.dialog import commands, hints
from app.web.dialog import routes as dialog
from app.web.views import (
    activity,
    assistant,
    automations,
    brief,
    changes,
    findings,
    groups,
    hosts,
    inbox,
    inputs,
    outbox,
    palette,
    plugins,
    runs,
    settings,
    timeline,
)

ROUTE_MODULES = (
    runs,
    changes,
    webhooks,
    inputs,
    automations,
    groups,
    assistant,
    dialog,
    hints,
    commands,
    inbox,
    findings,
    brief,
    outbox,
    timeline,
    activity,
    plugins,
    hosts,
    settings,
    palette,
)


def add_views(app: FastAPI) -> None:
    app.state.jinja.filters["proposal"] = Proposal.model_validate_json
    for part in ROUTE_MODULES:
        app.include_router(part.router, include_in_schema=False)
