"""API routes for hosts, their workers and their agents."""

from fastapi import APIRouter

from app.agents.catalog import AgentInfo
from app.api.parameters import Ctx, Page, Paging
from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText
from app.hosts import inventory
from app.hosts.inventory import HostInfo
from app.machine.agents import start_installing
from app.maintenance import workers
from app.store.pages import Listing

router = APIRouter(tags=["hosts"])


@router.get("/hosts")
def list_hosts(ctx: Ctx, paging: Paging) -> Listing[HostInfo]:
    return paging.listing(inventory.list_hosts(ctx))


@router.get("/agents")
def list_agents(ctx: Ctx, paging: Paging, host: StorableText = LOCAL_HOST) -> Listing[AgentInfo]:
    return paging.listing(inventory.agents(ctx, host))


@router.post("/agents/{agent}/install", status_code=202)
def install_agent(ctx: Ctx, agent: StorableText) -> None:
    """Starts to install an agent's tested version on this machine. `GET /agents` tells how it goes."""
    start_installing(ctx, agent)


@router.delete("/workers/{worker_id:path}", status_code=204)
def remove_worker(ctx: Ctx, page: Page, worker_id: StorableText) -> None:
    """Removes a worker that is offline, and discards its unreviewed changes. Their patches stay."""
    workers.remove_worker(ctx, worker_id)
    page.say("The worker was removed.")
