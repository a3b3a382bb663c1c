"""API routes for runs, their sessions and approvals, and chats, which are runs of no automation."""

from datetime import datetime
from typing import Any, Self

from fastapi import APIRouter
from pydantic import Field

from app.api.parameters import Ctx, IdQuery, Page, Paging, Search
from app.api.schemas import Reply, RunOut
from app.assistant import conversations
from app.automations import targets
from app.core.fields import StorableText, StrictModel
from app.core.permissions.actions import Action, Permission, SandboxKind
from app.core.runs.statuses import Reason, Status, TurnCause
from app.inbox import triage
from app.runs import approvals
from app.runs.approvals import Choice
from app.store import history, runs, sessions, turns
from app.store.history import RunFilter
from app.store.pages import Listing
from app.store.tables import Answer, Approval, Run

STARTS_A_RUN: dict[str, Any] = {
    "status_code": 201,
    "responses": {200: {"model": RunOut, "description": "Already active"}},
}

router = APIRouter(tags=["runs"])


class FollowUp(StrictModel):
    prompt: StorableText


class NewChat(FollowUp):
    agent: StorableText
    workspace: StorableText = Field("", description="A folder that the agent may read.")
    sandbox: SandboxKind = SandboxKind.STRICT


class EventOut(Reply):
    position: int = Field(description="Pass it as `cursor` to get what came later.")
    block: int = Field(description="Text with the same block is one message; later data replaces earlier.")
    at: datetime
    kind: str
    text: str
    data: dict[str, Any] | None


class TurnOut(Reply):
    id: int
    cause: TurnCause
    status: Status
    reason: Reason | None
    message: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    tokens: int | None
    usd: float | None


class ToAllow(StrictModel):
    subjects: list[StorableText] | None = Field(
        None, min_length=1, description="Of the run's `refusals` or `setup_hosts`. By default, every refusal."
    )


class AllowLists(Reply):
    permission: Permission
    allowed_commands: list[str]
    allowed_tools: list[str]
    allowed_paths: list[str]
    allowed_hosts: list[str]


class ApprovalOut(Reply):
    id: int
    run_id: int
    answer: Answer
    subject: str
    action: Action
    asked_at: datetime
    expires_at: datetime

    @classmethod
    def of(cls, approval: Approval) -> Self:
        return cls.model_validate(dict(approval) | {"subject": approval.action.subject})


class Decision(StrictModel):
    decision: Choice


def open_run(page: Page, run: Run, is_new: bool = True) -> RunOut:
    """Answers 201 with a new run or 200 with one that was active, and sends the dashboard to it."""
    page.response.status_code = 201 if is_new else 200
    page.go(f"/runs/{run.id}")
    return RunOut.model_validate(run)


@router.get("/runs", response_model=Listing[RunOut])
def list_runs(
    ctx: Ctx, paging: Paging, automation_id: IdQuery = None, status: Status | None = None, q: Search = ""
) -> Listing[Run]:
    """Lists runs, newest first. `q` finds words in names, answers, failures and findings."""
    wanted = RunFilter(automation_id, status, text=q)
    with ctx.db.read() as tx:
        return history.newest(tx, wanted, cursor=paging.cursor, limit=paging.limit, whole=True)


@router.get("/runs/{run_id:int}")
def get_run(ctx: Ctx, run_id: int) -> RunOut:
    with ctx.db.read() as tx:
        return RunOut.model_validate(runs.get(tx, run_id))


@router.post("/runs/{run_id:int}/stop")
def stop_run(ctx: Ctx, page: Page, run_id: int) -> RunOut:
    """Stops a run, which becomes `cancelled` once its processes have ended. Idempotent."""
    page.say("Stopping. What the run has already done is not undone.")
    return RunOut.model_validate(targets.stop(ctx, run_id))


@router.post("/runs/{run_id:int}/again", **STARTS_A_RUN)
def run_again(ctx: Ctx, page: Page, run_id: int) -> RunOut:
    """Starts the run's automation, with this run's event if it had one."""
    return open_run(page, *targets.run_again(ctx, run_id))


@router.post("/runs/{run_id:int}/read", status_code=204)
def mark_run_read(ctx: Ctx, run_id: int) -> None:
    triage.set_read(ctx, run_id, read=True)


@router.post("/runs/{run_id:int}/unread", status_code=204)
def mark_run_unread(ctx: Ctx, page: Page, run_id: int) -> None:
    triage.set_read(ctx, run_id, read=False)
    page.go("/inbox")


@router.post("/runs/{run_id:int}/follow-ups", status_code=202)
def send_follow_up(ctx: Ctx, run_id: int, body: FollowUp) -> RunOut:
    """Sends the agent another prompt. The run's `follow_up` is null again when it has answered."""
    return RunOut.model_validate(targets.follow_up(ctx, run_id, body.prompt))


@router.get("/runs/{run_id:int}/events")
def list_events(ctx: Ctx, run_id: int, paging: Paging) -> Listing[EventOut]:
    """Lists what was said and done in the run's session, oldest first."""
    with ctx.db.read() as tx:
        page = sessions.events(tx, runs.get(tx, run_id).id, cursor=paging.cursor, limit=paging.limit)
    return Listing(items=[EventOut.model_validate(event) for event in page.items], next=page.next)


@router.get("/runs/{run_id:int}/turns")
def list_turns(ctx: Ctx, run_id: int, paging: Paging) -> Listing[TurnOut]:
    """Lists the run's turns, oldest first."""
    with ctx.db.read() as tx:
        return paging.listing(
            [TurnOut.model_validate(turn) for turn in turns.begun_of(tx, runs.get(tx, run_id))]
        )


@router.post("/runs/{run_id:int}/allow-refused")
def allow_refused(ctx: Ctx, page: Page, run_id: int, body: ToAllow | None = None) -> AllowLists:
    """Adds what the run was refused to its automation's allow-lists."""
    automation = approvals.allow_refused(ctx, run_id, body.subjects if body else None)
    page.say(f"Later runs of {automation.name} may do this.")
    return AllowLists.model_validate(automation.definition)


@router.get("/approvals")
def list_approvals(ctx: Ctx, paging: Paging) -> Listing[ApprovalOut]:
    """Lists the requests that wait for the user's answer."""
    with ctx.db.read() as tx:
        return paging.listing([ApprovalOut.of(waiting.approval) for waiting in approvals.waiting(tx)])


@router.post("/approvals/{approval_id:int}")
def answer_approval(ctx: Ctx, approval_id: int, body: Decision) -> ApprovalOut:
    """Allows or refuses what a run waits to do. `always` also allows it in later runs."""
    return ApprovalOut.of(approvals.answer(ctx, approval_id, body.decision))


@router.post("/chats", status_code=201)
def start_chat(ctx: Ctx, page: Page, body: NewChat) -> RunOut:
    """Starts Create with Agent. Go on with follow-ups; each change that it proposes is an approval."""
    workspace = body.workspace.strip() or None
    chat = conversations.start(ctx, body.prompt, agent=body.agent, workspace=workspace, sandbox=body.sandbox)
    return open_run(page, chat)
