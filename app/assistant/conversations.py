"""Starts and lists conversations with the assistant. Each is stored as a run of no automation."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from app.agents.catalog import AgentInfo
from app.automations.validation import validated
from app.context import Context
from app.core.definition import LOCAL_HOST, SCRIPT_AGENT, Definition
from app.core.permissions.actions import SandboxKind
from app.core.problems import Conflict, Invalid
from app.core.runs.statuses import Cause
from app.core.text.secrets import Mask
from app.hosts import inventory
from app.runs import budgets
from app.runs.queue import require_not_paused
from app.store import runs
from app.store.tables import Run
from app.system.client import ASSISTANT_TOOLS_SERVER

RECENT = 20


def agents(ctx: Context) -> list[AgentInfo]:
    """Returns the agents that can act as the assistant."""
    return [agent for agent in inventory.agents(ctx, LOCAL_HOST) if agent.id != SCRIPT_AGENT and agent.asks]


def start(
    ctx: Context, prompt: str, *, agent: str, workspace: str | None, sandbox: SandboxKind = SandboxKind.STRICT
) -> Run:
    if agent not in {each.id for each in agents(ctx) if each.ready}:
        raise Invalid("That agent is not ready to chat. Choose one from the list.", field="agent")
    # Calling a tool needs no approval, since each change gets a card of its own.
    chosen = {"agent": agent, "workspace": workspace, "allowed_tools": [f"{ASSISTANT_TOOLS_SERVER}/*"]}
    draft = Definition.read(chosen | {"prompt": Mask(ctx.secrets()).apply(prompt), "sandbox": sandbox})
    config = validated(ctx, draft, before=None).model_dump_json()
    with ctx.db.write() as tx:
        require_not_paused(tx)
        if reached := budgets.used_up(ctx, tx, None, counting_runs=False):
            raise Conflict(reached)
        chat = Run(automation_id=None, cause=Cause.MANUAL, created_at=ctx.clock.now(), config=config)
        return runs.insert(tx, chat)


def recent(tx: Session) -> Sequence[Run]:
    conversations = select(Run).where(col(Run.automation_id).is_(None), Run.cause != Cause.TRIAL)
    return tx.exec(conversations.order_by(col(Run.id).desc()).limit(RECENT)).all()
