"""The Plugins view and its actions."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from app.automations import plugins
from app.web.layout import page
from app.web.rendering import Ctx, FormText, Search, action_result

router = APIRouter(prefix="/plugins")


@router.get("")
def show_plugins(request: Request, ctx: Ctx) -> Response:
    known = plugins.known(ctx)
    return page(request, "plugins/plugins.html", plugins=known, added={plugin.identity for plugin in known})


@router.post("/add")
def add_folder(ctx: Ctx, folder: FormText = "") -> Response:
    return _added(plugins.add_folder(ctx, folder))


@router.post("/install")
def install(ctx: Ctx, url: FormText = "", subfolder: FormText = "") -> Response:
    return _added(plugins.install(ctx, url, subfolder=subfolder.strip()))


@router.post("/add-offered")
def add_offered(ctx: Ctx, location: FormText, name: Search) -> Response:
    return _added(plugins.add_offered(ctx, location, name))


@router.post("/update")
def update(ctx: Ctx, location: FormText) -> Response:
    plugins.update(ctx, location)
    return action_result(say="Up to date. Automations keep their copies until you refresh them.")


@router.post("/switch/{to}")
def switch(ctx: Ctx, location: FormText, to: Literal["on", "off"]) -> Response:
    plugins.set_enabled(ctx, location, on=to == "on")
    return action_result()


@router.post("/remove")
def remove(ctx: Ctx, location: FormText) -> Response:
    plugins.remove(ctx, location)
    return action_result()


def _added(plugin: plugins.KnownPlugin) -> Response:
    where = " Its templates are in the sidebar." if plugin.contents.templates else ""
    return action_result(say=f"Added {plugin.contents.name}. {plugin.summary()}{where}")
