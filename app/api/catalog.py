"""API routes that list the agents, templates and plugins that an automation can use."""

from fastapi import APIRouter

from app.agents.catalog import AgentInfo
from app.api.schemas import Ctx, Listing, Paging, PluginOut, TemplateOut
from app.automations import plugins, templates
from app.core.definition import LOCAL_HOST
from app.core.fields import StorableText
from app.hosts import inventory

router = APIRouter(tags=["offers"])


@router.get("/agents")
def list_agents(ctx: Ctx, paging: Paging, host: StorableText = LOCAL_HOST) -> Listing[AgentInfo]:
    return paging.listing(inventory.agents(ctx, host))


@router.get("/templates")
def list_templates(ctx: Ctx, paging: Paging) -> Listing[TemplateOut]:
    offered, strict = templates.list_all(ctx), inventory.sandbox(ctx, LOCAL_HOST).enforced
    return paging.listing(
        [
            TemplateOut(
                **vars(each.blueprint), plugin=each.plugin, settings=each.settings_for(sandboxed=strict)
            )
            for each in offered
        ]
    )


@router.get("/plugins")
def list_plugins(ctx: Ctx, paging: Paging) -> Listing[PluginOut]:
    return paging.listing(
        [
            PluginOut(
                location=plugin.source.location, name=plugin.contents.name, enabled=plugin.source.enabled
            )
            for plugin in plugins.known(ctx)
        ]
    )
