"""The one branch on which an automation's runs build up their work, with `isolation` set to `branch`."""

import threading

from sqlmodel import select

from app.context import Context
from app.store.database import retry_while_away
from app.store.tables import Automation, LastingBranch, Run
from app.workspaces.branches import free_name
from app.workspaces.merging.catching_up import caught_up
from app.workspaces.repository import Repository

_claiming = threading.Lock()


def name_of(ctx: Context, run: Run) -> str | None:
    """None until one of the automation's runs has committed."""

    def look() -> str | None:
        with ctx.db.read() as tx:
            branch = tx.get(LastingBranch, run.automation_id) if run.automation_id else None
            return branch.name if branch else None

    return retry_while_away(look) if run.definition.has_lasting_branch else None


def starting_commit(ctx: Context, run: Run, repository: Repository, base: str) -> str:
    """Where the run's worktree starts, given the base branch's commit. A conflict fails the run."""
    if not (name := name_of(ctx, run)):
        return base
    return caught_up(repository, name, base, base_branch=run.definition.base_branch or "its base")


def claim_name(ctx: Context, run: Run, repository: Repository, wanted: str) -> str:
    """Stores a name that no other automation has. Their branches may be merged and deleted for now."""
    assert run.automation_id, "only a saved automation has this isolation"
    others = (
        select(LastingBranch.name).join(Automation).where(Automation.workspace == run.definition.workspace)
    )
    with _claiming:
        with ctx.db.read() as tx:
            taken = tx.exec(others).all()
        name = free_name(repository, wanted, taken)
        with ctx.db.write() as tx:
            tx.merge(LastingBranch(automation_id=run.automation_id, name=name))
    return name
