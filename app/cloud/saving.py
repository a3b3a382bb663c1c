"""Creates, edits and deletes a cloud automation: first on GitHub, then in the database."""

from typing import Any

from app.cloud import mirror
from app.context import Context
from app.core.definition import Definition
from app.core.github.trigger import GitHubTrigger
from app.github import automations, repositories
from app.github.automations import CloudAutomation, Draft
from app.github.client import GitHub, connect_signed_in
from app.github.trigger_map import TriggerMap, to_trigger_map
from app.store.tables import Automation


def create(ctx: Context, definition: Definition, *, needs_review: bool) -> Automation:
    assert definition.cloud
    repository = definition.cloud.repository
    draft = Draft(**_fields(definition), **_trigger_fields(ctx, definition, saved=None))
    with connect_signed_in(ctx.settings) as github:
        repositories.require_eligible(github, repository)
        created = automations.create(github, repository, draft)
    return _save_copy(ctx, github, repository, created, needs_review=needs_review)


def edit(ctx: Context, seen: Automation, definition: Definition, *, needs_review: bool) -> Automation:
    """Sends only the fields that the user changed, so that edits made on GitHub meanwhile are kept."""
    assert definition.cloud
    repository, before = definition.cloud.repository, _fields(seen.definition)
    changes = {name: value for name, value in _fields(definition).items() if value != before[name]}
    if needs_review:
        changes["enabled"] = False
    with ctx.db.read() as tx:
        github_id = mirror.link_of(tx, seen.id).github_id
    with connect_signed_in(ctx.settings) as github:
        saved = automations.get(github, repository, github_id)
        # An untouched schedule keeps its time in UTC, also after the clocks have changed.
        if definition.trigger != seen.definition.trigger:
            changes |= _trigger_fields(ctx, definition, saved=saved.triggers)
        edited = automations.edit(github, repository, saved, saved.as_draft(**changes))
    return _save_copy(ctx, github, repository, edited, needs_review=needs_review)


def delete(ctx: Context, automation_id: int) -> None:
    with ctx.db.read() as tx:
        link = mirror.link_of(tx, automation_id)
    with connect_signed_in(ctx.settings) as github:
        automations.delete(github, link.repository, link.github_id)
    mirror.remove(ctx, automation_id)


def _save_copy(
    ctx: Context, github: GitHub, repository: str, original: CloudAutomation, *, needs_review: bool
) -> Automation:
    with ctx.db.write() as tx:
        automation = mirror.save_automation(ctx, tx, github, repository, original)
        automation.needs_review = needs_review
    return automation


def _fields(definition: Definition) -> dict[str, Any]:
    assert definition.cloud
    return {
        "name": definition.name,
        "prompt": definition.prompt,
        "enabled": definition.enabled,
        "model": definition.model or "",
        "owner": definition.cloud.owner,
        "tools": definition.cloud.tools,
    }


def _trigger_fields(ctx: Context, definition: Definition, *, saved: TriggerMap | None) -> dict[str, Any]:
    assert definition.cloud
    trigger, repository = definition.trigger, definition.cloud.repository
    triggers = to_trigger_map(trigger, repository=repository, local_now=mirror.local_now(ctx), saved=saved)
    if isinstance(trigger, GitHubTrigger):
        return {"triggers": triggers, "include_non_writers": trigger.include_non_writers}
    return {"triggers": triggers}
