from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from app.automations import plugins
from app.core.fields import StorableText
from app.web.layout import page
from app.web.rendering import Ctx, done

Typed = Annotated[StorableText, Form(max_length=4096)]
router = APIRouter(prefix="/plugins")


@router.get("")
def show_plugins(request: Request, ctx: Ctx) -> Response:
    return page(request, "plugins/plugins.html", plugins=plugins.known(ctx))


@router.post("/add")
def add_folder(ctx: Ctx, folder: Typed = "") -> Response:
    plugins.add_folder(ctx, folder)
    return done(say="Added. Its templates are in the sidebar.")


@router.post("/install")
def install(ctx: Ctx, url: Typed = "", subfolder: Typed = "") -> Response:
    plugins.install(ctx, url, subfolder=subfolder.strip())
    return done(say="Installed. Its templates are in the sidebar.")


@router.post("/update")
def update(ctx: Ctx, location: Typed) -> Response:
    plugins.update(ctx, location)
    return done(say="Up to date. Automations keep their copies until you refresh them.")


@router.post("/switch/{to}")
def switch(ctx: Ctx, location: Typed, to: Literal["on", "off"]) -> Response:
    plugins.switch(ctx, location, on=to == "on")
    return done()


@router.post("/remove")
def remove(ctx: Ctx, location: Typed) -> Response:
    plugins.remove(ctx, location)
    return done()
