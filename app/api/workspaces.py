"""API routes that detect and try a project's commands, and manage this machine's worktrees."""

from fastapi import APIRouter

from app.api.schemas import Ctx, Kept, RunOut, Trial, WorktreePath, Worktrees, given_fields
from app.automations import trials
from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText
from app.core.projects.commands import DetectedCommands
from app.hosts import inventory
from app.maintenance import stray_worktrees

router = APIRouter(tags=["workspaces"])


@router.get("/detected-commands")
def detect_commands(
    ctx: Ctx,
    workspace: StorableText,
    base_branch: StorableText | None = None,
    host: StorableText = LOCAL_HOST,
) -> DetectedCommands:
    return inventory.detect_commands(ctx, host, workspace, base_branch)


@router.post("/trials", status_code=201)
def start_trial(ctx: Ctx, body: Trial) -> RunOut:
    """Runs the setup and the check in a new worktree, with no agent. Follow it as any run."""
    return RunOut.model_validate(trials.start(ctx, given_fields(body)))


@router.get("/worktrees")
def list_worktrees(ctx: Ctx) -> Worktrees:
    return Worktrees(usage=stray_worktrees.usage(ctx), unknown=stray_worktrees.strays(ctx))


@router.post("/worktrees/keep")
def keep_unknown_worktree(ctx: Ctx, body: WorktreePath) -> Kept:
    return Kept(branch=stray_worktrees.keep_as_branch(ctx, body.path))


@router.post("/worktrees/discard", status_code=204)
def discard_unknown_worktree(ctx: Ctx, body: WorktreePath) -> None:
    stray_worktrees.discard(ctx, body.path)
