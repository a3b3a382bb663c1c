"""The Plugins view and its actions."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from app.automations import plugins
from app.web.layout import page
from app.web.rendering import Ctx, FormText, action_result

router = APIRouter(prefix="/plugins")


@router.get("")
def show_plugins(request: Request, ctx: Ctx) -> Response:
    return page(request, "plugins/plugins.html", plugins=plugins.known(ctx))


@router.post("/add")
def add_folder(ctx: Ctx, folder: FormText = "") -> Response:
    plugins.add_folder(ctx, folder)
    return action_result(say="Added. Its templates are in the sidebar.")


@router.post("/install")
def install(ctx: Ctx, url: FormText = "", subfolder: FormText = "") -> Response:
    plugins.install(ctx, url, subfolder=subfolder.strip())
    return action_result(say="Installed. Its templates are in the sidebar.")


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
