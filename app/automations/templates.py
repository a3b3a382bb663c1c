"""Lists the built-in templates and those of enabled plugins."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from app.automations import plugins, preferences
from app.context import Context
from app.core.blueprints import Blueprint
from app.core.problems import Invalid, NotFound
from app.core.triggers import Trigger
from app.library.templates import built_in_settings, built_in_templates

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

    def settings_for(self, *, sandboxed: bool) -> dict[str, Any]:
        settings = dict(self.settings)
        in_the_sandbox = settings.pop("strict", {})
        return settings | in_the_sandbox if sandboxed else settings

    def needs_worktree(self, *, sandboxed: bool) -> bool:
        """Returns whether it works only in a worktree. Any other template also works in a plain folder."""
        return "isolation" in self.settings_for(sandboxed=sandboxed)


def built_in() -> list[Template]:
    settings = built_in_settings()
    return [Template(each.id, each, settings=settings.get(each.id, {})) for each in built_in_templates()]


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
