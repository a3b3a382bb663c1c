"""Builds unsaved automations, with the same defaults for the dialog, the API, the terminal and files."""

from collections.abc import Iterable, Mapping
from typing import Any

from app.agents.catalog import AgentInfo
from app.automations.templates import Template
from app.automations.validation import Lookups
from app.core.applicability import applying_only
from app.core.blueprints import Blueprint
from app.core.definition import LOCAL_HOST, WITHOUT_A_MODEL, Definition, Isolation
from app.core.github.cloud import CLOUD_AGENT
from app.core.groups import DETECTED
from app.core.permissions.actions import Permission, SandboxKind
from app.core.problems import Invalid
from app.core.triggers import Daily

BLANK = Definition.model_construct(prompt="", enabled=True, trigger=Daily())
# Script would execute a prompt's backticks, and the cloud agent is billed and answers to no permission.
NEVER_PRESELECTED = (*WITHOUT_A_MODEL, CLOUD_AGENT)


def from_blueprint(blueprint: Blueprint) -> Definition:
    return Definition(name=blueprint.name, prompt=blueprint.prompt, trigger=blueprint.trigger)


def from_template(template: Template) -> Definition:
    """Returns the template's draft, in a worktree, where its agent cannot see the user's own files."""
    plugins = [template.location] if template.location else []
    draft = from_blueprint(template.blueprint).changed(plugins=plugins, isolation=Isolation.WORKTREE)
    return draft.changed(**template.settings)


def from_fields(
    lookups: Lookups, given: Mapping[str, Any], template: Template | None = None, *, branch: str | None = None
) -> Definition:
    """Returns the draft with these fields, and what the dialog would fill in for those that are left out.

    Commands are detected on the base branch, or without one on `branch`.
    """
    draft = lookups.with_detected(_undetected(lookups, given, template), branch=branch)
    return _suited(draft, given, template)


def for_group(lookups: Lookups, given: Mapping[str, Any], template: Template | None) -> Definition:
    """Returns a group's settings, as `from_fields` would. The given workspace is only an example."""
    return _suited(_undetected(lookups, given, template), given, template).changed(workspace=None)


def _undetected(lookups: Lookups, given: Mapping[str, Any], template: Template | None) -> Definition:
    draft = _with_template(lookups, given, template) if template else Definition.read(given)
    return draft.changed(**{name: DETECTED for name in draft.detected_fields if name not in given})


def _suited(draft: Definition, given: Mapping[str, Any], template: Template | None) -> Definition:
    """Drops those of a template's own settings that do not suit what was given."""
    return Definition.read(applying_only(dict(draft)) | dict(given)) if template else draft


def preselected_agent(agents: Iterable[AgentInfo]) -> str | None:
    return next((each.id for each in agents if each.ready and each.id not in NEVER_PRESELECTED), None)


def _with_template(lookups: Lookups, given: Mapping[str, Any], template: Template) -> Definition:
    host = given.get("host", LOCAL_HOST)
    if given.get("sandbox") == SandboxKind.OFF and template.settings.get("permission") == Permission.AUTO:
        # That level is always sandboxed.
        given = {"permission": Permission.EDIT, **given}
    draft = from_template(template).changed(**given)
    if draft.agent is None and not draft.cloud:
        draft = draft.changed(agent=preselected_agent(lookups.agents(host)))
    if template.needs_worktree:
        if not draft.workspace:
            raise Invalid("This template works on a git repository. Give its folder.", field="workspace")
    elif "isolation" not in given and not (draft.workspace and lookups.folder(host, draft.workspace).branch):
        draft = draft.changed(isolation=Isolation.FOLDER)
    return draft
