"""API routes that add and manage plugins, and refresh an automation's copies of them."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.schemas import Ctx
from app.automations import plugin_copies, plugins
from app.automations.plugins import KnownPlugin
from app.core.fields import StorableText, StrictModel

router = APIRouter(tags=["plugins"])


class AtLocation(StrictModel):
    location: StorableText = Field(max_length=4096, description="The plugin's folder.")


class FromGit(StrictModel):
    url: StorableText = Field(max_length=4096)
    subfolder: StorableText | None = None


class FromMarketplace(AtLocation):
    name: StorableText = Field(description="One of the names that the marketplace at `location` offers.")


class Switch(AtLocation):
    enabled: bool


class AddedPlugin(BaseModel):
    location: str
    name: str
    summary: str = Field(description="What was found in it, and what of that is not used.")
    offers: list[str] = Field(description="The names of its plugins, if it is a marketplace.")


@router.post("/plugins/add", status_code=201)
def add_plugin_folder(ctx: Ctx, body: AtLocation) -> AddedPlugin:
    return _added(plugins.add_folder(ctx, body.location))


@router.post("/plugins/install", status_code=201)
def install_plugin(ctx: Ctx, body: FromGit) -> AddedPlugin:
    return _added(plugins.install(ctx, body.url, subfolder=body.subfolder))


@router.post("/plugins/add-offered", status_code=201)
def add_offered_plugin(ctx: Ctx, body: FromMarketplace) -> AddedPlugin:
    return _added(plugins.add_offered(ctx, body.location, body.name))


@router.post("/plugins/update", status_code=204)
def update_plugin(ctx: Ctx, body: AtLocation) -> None:
    plugins.update(ctx, body.location)


@router.post("/plugins/switch", status_code=204)
def switch_plugin(ctx: Ctx, body: Switch) -> None:
    plugins.set_enabled(ctx, body.location, on=body.enabled)


@router.post("/plugins/remove", status_code=204)
def remove_plugin(ctx: Ctx, body: AtLocation) -> None:
    plugins.remove(ctx, body.location)


@router.post("/automations/{automation_id:int}/refresh-plugins", status_code=204)
def refresh_plugin_copies(ctx: Ctx, automation_id: int, body: AtLocation | None = None) -> None:
    """Refreshes the copy of one plugin, or with no body every copy that is outdated."""
    plugin_copies.refresh(ctx, automation_id, body.location if body else None)


def _added(plugin: KnownPlugin) -> AddedPlugin:
    return AddedPlugin(
        location=plugin.source.location,
        name=plugin.contents.name,
        summary=plugin.summary(),
        offers=[offer.name for offer in plugin.marketplace.offers],
    )
