"""API routes for the addresses that alerts go to."""

from fastapi import APIRouter

from app.api.schemas import Ctx, Listing, Paging
from app.automations import alert_addresses
from app.automations.alert_addresses import AlertAddress
from app.core.fields import StorableText, StrictModel

router = APIRouter(prefix="/alert-addresses", tags=["alerts"])


class NewAlertAddress(StrictModel):
    url: StorableText


@router.get("")
def list_alert_addresses(ctx: Ctx, paging: Paging) -> Listing[AlertAddress]:
    return paging.listing(alert_addresses.listed(ctx))


@router.post("", status_code=204)
def add_alert_address(ctx: Ctx, body: NewAlertAddress) -> None:
    alert_addresses.add(ctx, body.url.strip())


@router.delete("/{key}", status_code=204)
def remove_alert_address(ctx: Ctx, key: str) -> None:
    alert_addresses.remove(ctx, key)


@router.post("/{key}/restore", status_code=204)
def restore_alert_address(ctx: Ctx, key: str) -> None:
    """Undoes a removal, for two minutes."""
    alert_addresses.restore(ctx, key)
