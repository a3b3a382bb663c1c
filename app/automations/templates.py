"""Lists the built-in templates and those of enabled plugins."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import TypeAdapter

from app.automations import plugins, preferences
from app.context import Context
from app.core.blueprints import SUFFIX, Blueprint, read_blueprint
from app.core.problems import Invalid, NotFound
from app.core.triggers import Trigger

# Fix This makes an automation from it, and the sidebar does not offer it.
FINDING_FIXER = "fix-finding"
_TRIGGER: TypeAdapter[Trigger] = TypeAdapter(Trigger, config={"defer_build": True})


@dataclass(frozen=True)
class Template:
    # Stays the same when the template is edited.
    key: str
    blueprint: Blueprint
    plugin: str | None = None
    source: str | None = None
    # Of its plugin, if that has skills or MCP servers for the prompt to rely on.
    location: str | None = None
    # Only a built-in template has any: a plugin must not be able to set a permission.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def trigger(self) -> Trigger:
        """Its settings give a trigger that a blueprint cannot hold."""
        return _TRIGGER.validate_python(self.settings.get("trigger", self.blueprint.trigger))

    @property
    def needs_worktree(self) -> bool:
        """Whether it works only in a worktree. Any other template also works in a plain folder."""
        return "isolation" in self.settings


@cache
def packaged() -> dict[str, Template]:
    """Returns the package's own templates by their keys, in the order of their names."""
    folder = files("app.library") / "built_in"
    settings = tomllib.loads((folder / "settings.toml").read_text("utf-8"))
    found = (read_blueprint((folder / f"{key}{SUFFIX}").read_bytes(), file_name=key) for key in settings)
    by_name = sorted(found, key=lambda each: each.name)
    return {each.id: Template(each.id, each, settings=settings[each.id]) for each in by_name}


def built_in() -> list[Template]:
    return [each for each in packaged().values() if each.key != FINDING_FIXER]


@cache
def descriptions() -> dict[str, str | None]:
    """Returns the description of each of the package's own templates, by its prompt."""
    return {each.blueprint.prompt.strip(): each.blueprint.description for each in packaged().values()}


def from_plugins(ctx: Context) -> list[Template]:
    offered = [
        Template(
            f"{plugin.source.location}:{blueprint.id}",
            blueprint,
            plugin.contents.name,
            plugin.origin,
            plugin.source.location if plugin.equips_runs else None,
        )
        for plugin in plugins.enabled(ctx)
        for blueprint in plugin.contents.templates
    ]
    return sorted(offered, key=lambda template: template.blueprint.name.casefold())


def list_all(ctx: Context) -> list[Template]:
    return built_in() + from_plugins(ctx)


def find(ctx: Context, key: str) -> Template:
    for template in list_all(ctx):
        if template.key == key:
            return template
    raise NotFound("That template is no longer offered. Its plugin may have been changed or disabled.")


def record_as_seen(ctx: Context) -> None:
    """Records the plugins' current templates, so that the sidebar stops showing them as new."""
    preferences.change(ctx, seen_templates=[template.key for template in from_plugins(ctx)])


def chosen(ctx: Context, key: str | None) -> Template | None:
    """Returns the template that a request or a file names, if it names one."""
    try:
        return None if key is None else find(ctx, key)
    except NotFound:
        offered = ", ".join(each.key for each in list_all(ctx))
        raise Invalid(
            f"There is no template {str(key)[:200]!r}. Choose one of {offered}.", field="template"
        ) from None
