"""The Findings view, a finding's own page, and a run's Findings tab."""

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx
from app.core.runs.findings import FindingState
from app.inbox import fixing, overview
from app.store import findings, history
from app.web.layout import page
from app.web.rendering import Cursor
from app.web.views.runs import run_header

ROWS = 50
MENTIONS = 20

router = APIRouter()


@router.get("/findings")
def show_findings(
    request: Request,
    ctx: Ctx,
    state: FindingState = FindingState.OPEN,
    automation_id: Cursor = None,
    cursor: Cursor = None,
) -> Response:
    now = ctx.clock.now()
    with ctx.db.read() as tx:
        wanted = {each: findings.is_in(each, now, automation_id) for each in FindingState}
        found = findings.listed(tx, wanted[state], cursor=cursor, limit=ROWS)
        return page(
            request,
            "findings/list.html",
            now=now,
            state=state,
            automation_id=automation_id,
            found=found,
            sources=overview.sources(tx, [automation_id or 0, *(each.automation_id for each in found.items)]),
            counts={each: findings.count(tx, wanted[each]) for each in FindingState},
        )


@router.get("/findings/{finding_id:int}")
def show_finding(request: Request, ctx: Ctx, finding_id: int, needs_check: bool = False) -> Response:
    with ctx.db.read() as tx:
        finding = findings.get(tx, finding_id)
        kinds = {each.run_id: each.kind for each in findings.latest_mentions(tx, finding_id, limit=MENTIONS)}
        return page(
            request,
            "findings/finding.html",
            now=ctx.clock.now(),
            finding=finding,
            next_id=findings.next_unread_id(tx, finding_id, now=ctx.clock.now()),
            incomplete=needs_check and fixing.incomplete_fixer(tx, finding),
            source=overview.sources(tx, [finding.automation_id])[finding.automation_id],
            mentions=[(run, kinds[run.id]) for run in history.listed(tx, kinds)],
        )


@router.get("/runs/{run_id:int}/findings")
def show_findings_of_run(request: Request, ctx: Ctx, run_id: int) -> Response:
    with ctx.db.read() as tx:
        header, mentioned = run_header(tx, run_id), findings.of_run(tx, run_id)
        return page(request, "findings/of_run.html", **header, now=ctx.clock.now(), mentioned=mentioned)
