"""The API route that lists hosts and their workers."""

from fastapi import APIRouter

from app.api.schemas import Ctx, Listing, Paging
from app.hosts import overview
from app.hosts.overview import HostInfo

router = APIRouter(tags=["hosts"])


@router.get("/hosts")
def list_hosts(ctx: Ctx, paging: Paging) -> Listing[HostInfo]:
    return paging.listing(overview.list_hosts(ctx))
