"""The Repositories view, one repository's page, and Add Repository."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.parameters import Ctx
from app.automations import adopting
from app.core.fields import StorableText
from app.core.problems import NotFound, Problem
from app.machine import folders
from app.store import automations, history, preferences, repositories
from app.system.sandbox.availability import sandbox_status
from app.web.cards import cards_of
from app.web.layout import page

FINDINGS = 200

Folder = Annotated[StorableText, Query(max_length=4096)]
router = APIRouter(prefix="/repositories")


@router.get("")
def show_all(request: Request, ctx: Ctx) -> Response:
    with ctx.db.read() as tx:
        rows = repositories.listed(tx, now=ctx.clock.now(), zone=ctx.clock.zone())
    return page(request, "repositories/all.html", rows=rows)


@router.get("/one")
def show_one(request: Request, ctx: Ctx, folder: Folder) -> Response:
    now, zone = ctx.clock.now(), ctx.clock.zone()
    with ctx.db.read() as tx:
        rows = repositories.listed(tx, now=now, zone=zone)
        if not (row := next((each for each in rows if each.workspace == folder), None)):
            raise NotFound(f"No automation works in {folder}. Choose Add Repository to give it some.")
        its_automations = [automations.get(tx, each) for each in row.automation_ids]
        return page(
            request,
            "repositories/one.html",
            now=now,
            row=row,
            changes=history.listed(tx, [each.run_id for each in (*row.updates, *row.changes)]),
            findings=repositories.findings_of(tx, folder, now=now, limit=FINDINGS),
            cards=cards_of(ctx, tx, its_automations),
            paused=preferences.read(tx).paused,
        )


@router.get("/add")
def show_proposals(request: Request, ctx: Ctx, folder: Folder = "") -> Response:
    try:
        projects, problem = folders.projects_in(ctx, folder.strip()) if folder.strip() else [], None
    except Problem as cause:
        projects, problem = [], str(cause)
    return page(
        request,
        "repositories/add.html",
        folder=folder,
        problem=problem,
        projects=projects,
        proposals=adopting.propose(ctx, projects),
        sandbox=sandbox_status(),
    )
