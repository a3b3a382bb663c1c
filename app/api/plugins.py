"""API routes that add and manage plugins, and refresh an automation's copies of them."""

from fastapi import APIRouter
from pydantic import AliasPath, Field

from app.api.parameters import Ctx, Page, Paging
from app.api.schemas import Reply
from app.automations import plugin_copies, plugins
from app.automations.plugins import KnownPlugin
from app.core.fields import StorableText, StrictModel
from app.store.pages import Listing

router = APIRouter(tags=["plugins"])


class AtLocation(StrictModel):
    location: StorableText = Field(
        max_length=4096, description="The plugin's folder, or its address if it came from git."
    )


class FromGit(StrictModel):
    url: StorableText = Field(max_length=4096)
    subfolder: StorableText | None = None


class FromMarketplace(AtLocation):
    name: StorableText = Field(description="One of the names that the marketplace at `location` offers.")


class Switch(AtLocation):
    enabled: bool


class AddedPlugin(Reply):
    location: str
    name: str
    summary: str = Field(description="What was found in it, and what of that is not used.")
    offers: list[str] = Field(description="The names of its plugins, if it is a marketplace.")


class PluginOut(Reply):
    location: str = Field(
        validation_alias=AliasPath("source", "location"), description="What an automation's `plugins` lists."
    )
    name: str = Field(validation_alias=AliasPath("contents", "name"))
    enabled: bool = Field(validation_alias=AliasPath("source", "enabled"))


@router.get("/plugins")
def list_plugins(ctx: Ctx, paging: Paging) -> Listing[PluginOut]:
    return paging.listing([PluginOut.model_validate(each) for each in plugins.known(ctx)])


@router.post("/plugins/add", status_code=201)
def add_plugin_folder(ctx: Ctx, page: Page, body: AtLocation) -> AddedPlugin:
    return _added(page, plugins.add_folder(ctx, body.location))


@router.post("/plugins/install", status_code=201)
def install_plugin(ctx: Ctx, page: Page, body: FromGit) -> AddedPlugin:
    return _added(page, plugins.install(ctx, body.url, subfolder=(body.subfolder or "").strip()))


@router.post("/plugins/add-offered", status_code=201)
def add_offered_plugin(ctx: Ctx, page: Page, body: FromMarketplace) -> AddedPlugin:
    return _added(page, plugins.add_offered(ctx, body.location, body.name))


@router.post("/plugins/update", status_code=204)
def update_plugin(ctx: Ctx, page: Page, body: AtLocation) -> None:
    """Fetches a plugin again. Automations keep their copies until those are refreshed."""
    plugins.update(ctx, body.location)
    page.say("Up to date. Automations keep their copies until you refresh them.")


@router.post("/plugins/switch", status_code=204)
def switch_plugin(ctx: Ctx, body: Switch) -> None:
    """Enables or disables a plugin."""
    plugins.set_enabled(ctx, body.location, on=body.enabled)


@router.post("/plugins/remove", status_code=204)
def remove_plugin(ctx: Ctx, body: AtLocation) -> None:
    plugins.remove(ctx, body.location)


@router.post("/automations/{automation_id:int}/refresh-plugins", status_code=204)
def refresh_plugin_copies(ctx: Ctx, page: Page, automation_id: int, body: AtLocation | None = None) -> None:
    """Refreshes the copy of one plugin, or with no body each outdated one, for its whole group."""
    plugin_copies.refresh(ctx, automation_id, body.location if body else None)
    page.say("Refreshed. The next run uses the new copy.")


def _added(page: Page, plugin: KnownPlugin) -> AddedPlugin:
    where = " Its templates are in the sidebar." if plugin.contents.templates else ""
    page.say(f"Added {plugin.contents.name}. {plugin.summary()}{where}")
    return AddedPlugin(
        location=plugin.source.location,
        name=plugin.contents.name,
        summary=plugin.summary(),
        offers=[offer.name for offer in plugin.marketplace.offers],
    )
