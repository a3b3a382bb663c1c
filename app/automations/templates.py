"""Blueprints on offer: the built-in ones, and those of enabled plugins."""

from dataclasses import dataclass

from app.automations import plugins, preferences
from app.context import Context
from app.core.blueprints import Blueprint
from app.core.problems import NotFound
from app.library.templates import built_in_templates


@dataclass(frozen=True)
class Template:
    # Stays the same when the template is edited.
    key: str
    blueprint: Blueprint
    plugin: str | None = None
    source: str | None = None


def built_in() -> list[Template]:
    return [Template(blueprint.id, blueprint) for blueprint in built_in_templates()]


def from_plugins(ctx: Context) -> list[Template]:
    offered = [
        Template(f"{plugin.source.location}:{blueprint.id}", blueprint, plugin.contents.name, plugin.origin)
        for plugin in plugins.enabled(ctx)
        for blueprint in plugin.contents.templates
    ]
    return sorted(offered, key=lambda template: template.blueprint.name.casefold())


def everything(ctx: Context) -> list[Template]:
    return built_in() + from_plugins(ctx)


def find(ctx: Context, key: str) -> Template:
    for template in everything(ctx):
        if template.key == key:
            return template
    raise NotFound("That template is no longer offered. Its plugin may have been changed or disabled.")


def mark_seen(ctx: Context) -> None:
    preferences.change(ctx, seen_templates=[template.key for template in from_plugins(ctx)])
