"""The Create with Agent page, and the routes by which the assistant proposes changes."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request, Response
from fastapi.responses import JSONResponse

from app.api.parameters import Ctx
from app.assistant import conversations, proposals
from app.core.definition import LOCAL_HOST
from app.core.problems import Conflict
from app.hosts import inventory
from app.runs.execution.agent.assistant_tools import AssistantTurn
from app.system.client import PROPOSALS
from app.web.layout import page


async def _turn_of(request: Request) -> AssistantTurn:
    turn: AssistantTurn | None = request.scope.get("assistant_turn")
    if turn is None:
        raise Conflict("Only a chat's agent proposes changes. Use /api/v1.")
    return turn


CurrentTurn = Annotated[AssistantTurn, Depends(_turn_of)]
Fields = Annotated[dict[str, Any], Body()]

router = APIRouter()


@router.get("/chat")
def show_conversations(request: Request, ctx: Ctx) -> Response:
    agents, sandbox = conversations.agents(ctx), inventory.sandbox(ctx, LOCAL_HOST)
    with ctx.db.read() as tx:
        return page(
            request,
            "assistant/assistant.html",
            agents=agents,
            sandbox=sandbox,
            recent=conversations.recent(tx),
        )


@router.post(PROPOSALS + "/automations")
def propose_new(turn: CurrentTurn, fields: Fields) -> Response:
    return JSONResponse({"id": proposals.create(turn, fields).id}, 201)


@router.patch(PROPOSALS + "/automations/{automation_id:int}")
def propose_edit(turn: CurrentTurn, automation_id: int, fields: Fields) -> Response:
    return JSONResponse({"id": proposals.edit(turn, automation_id, fields).id})


@router.delete(PROPOSALS + "/automations/{automation_id:int}")
def propose_deletion(turn: CurrentTurn, automation_id: int) -> Response:
    proposals.delete(turn, automation_id)
    return Response(status_code=204)


@router.post(PROPOSALS + "/automations/{automation_id:int}/runs")
def propose_run(turn: CurrentTurn, automation_id: int) -> Response:
    run, is_new = proposals.run_now(turn, automation_id)
    return JSONResponse({"id": run.id}, 201 if is_new else 200)
