"""API routes that list and add repositories, try their commands, and manage this machine's worktrees."""

from fastapi import APIRouter
from pydantic import Field

from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import AutomationOut, Kept, Reply, RunOut, Trial, Workspaces, given_fields
from app.automations import adopting, trials
from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText, StrictModel
from app.core.permissions.actions import SandboxKind
from app.core.projects.commands import DetectedCommands
from app.hosts import inventory
from app.maintenance import stray_worktrees
from app.maintenance.stray_worktrees import StrayWorktree, WorktreeUsage
from app.store import repositories
from app.store.pages import Listing
from app.store.repositories import Repository

router = APIRouter(tags=["workspaces"])


class Worktrees(Reply):
    usage: WorktreeUsage
    unknown: list[StrayWorktree] = Field(description="Those that no run owns, as after a restore.")


class WorktreePath(StrictModel):
    path: StorableText


class NewRepositories(StrictModel):
    workspaces: Workspaces = Field(description="Repositories, or folders of repositories.")
    templates: list[StorableText] | None = Field(None, description="By default, those that the page ticks.")
    sandbox: SandboxKind = SandboxKind.STRICT


@router.get("/repositories")
def list_repositories(ctx: Ctx, paging: Paging) -> Listing[Repository]:
    """Returns a row for each workspace. Those where something fails come first."""
    with ctx.db.read() as tx:
        return paging.listing(repositories.listed(tx, now=ctx.clock.now(), zone=ctx.clock.zone()))


@router.post("/repositories", status_code=201)
def add_repositories(ctx: Ctx, page: Page, body: NewRepositories) -> Listing[AutomationOut]:
    """Saves enabled automations from the templates that suit each, and runs those that need no model."""
    added = adopting.add(ctx, body.workspaces, body.templates, sandbox=body.sandbox)
    page.go("/repositories")
    return Listing(items=AutomationOut.of_each(ctx, added), next=None)


@router.get("/detected-commands")
def detect_commands(
    ctx: Ctx,
    workspace: StorableText,
    base_branch: StorableText | None = None,
    host: StorableText = LOCAL_HOST,
) -> DetectedCommands:
    """Returns the setup and check commands that a project's files suggest."""
    return inventory.detect_commands(ctx, host, workspace, base_branch)


@router.post("/trials", status_code=201)
def start_trial(ctx: Ctx, body: Trial) -> RunOut:
    """Runs the setup and the check in a new worktree, with no agent. Follow it as any run."""
    return RunOut.model_validate(trials.start(ctx, given_fields(body)))


@router.get("/worktrees")
def list_worktrees(ctx: Ctx) -> Worktrees:
    """Returns the room that this machine's worktrees take, and lists those that no run owns."""
    return Worktrees(usage=stray_worktrees.usage(ctx), unknown=stray_worktrees.strays(ctx))


@router.post("/worktrees/keep")
def keep_unknown_worktree(ctx: Ctx, page: Page, body: WorktreePath) -> Kept:
    branch = stray_worktrees.keep_as_branch(ctx, body.path)
    page.say(f"Kept as the branch {branch}.")
    return Kept(branch=branch)


@router.post("/worktrees/discard", status_code=204)
def discard_unknown_worktree(ctx: Ctx, body: WorktreePath) -> None:
    stray_worktrees.discard(ctx, body.path)
