"""The machines that carry out runs."""

from fastapi import APIRouter

from app.api.shapes import Ctx, Listing, Paging
from app.runs import hosts
from app.runs.hosts import HostInfo

router = APIRouter(tags=["hosts"])


@router.get("/hosts")
def list_hosts(ctx: Ctx, paging: Paging) -> Listing[HostInfo]:
    return paging.listing(hosts.overview(ctx))
