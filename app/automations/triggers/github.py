"""Starts and stops the polling of repositories for automations with a GitHub trigger."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlmodel import Session, col, delete

from app.context import Context
from app.core.definition import Definition
from app.core.github.trigger import GitHubTrigger
from app.core.groups import with_trigger
from app.core.problems import Invalid
from app.hosts import inventory
from app.runs.event_queue import drop_waiting
from app.store.tables import Automation, Watch


def on_save(tx: Session, automation: Automation, before: Definition | None, *, now: datetime) -> bool:
    """Starts or ends the automation's watch. Returns whether to poll it once the save is committed."""
    repository = automation.definition.polled_repository
    if repository == (before.polled_repository if before else None):
        watch = tx.get(Watch, automation.id) if repository else None
        if not (watch and before and before.trigger != automation.definition.trigger):
            return False
        # The poll that clears this also looks again at whether the trigger can work.
        watch.problem = "The repository has not been read since the trigger was changed."
        return True
    drop_waiting(tx, automation, now=now)
    tx.exec(delete(Watch).where(col(Watch.automation_id) == automation.id))
    if repository:
        tx.add(Watch(automation_id=automation.id))
    return repository is not None


def with_repository(ctx: Context, definition: Definition) -> Definition:
    """Gives a GitHub trigger that names no repository that of the workspace's remote."""
    if not isinstance(definition.trigger, GitHubTrigger) or definition.trigger.repository:
        return definition
    with suppress(Invalid):
        repository = inventory.github_repository(ctx, definition.host, definition)
        return with_trigger(definition, repository=repository)
    # The workspace may get its remote before the automation is enabled.
    if definition.workspace and not definition.enabled:
        return definition
    raise Invalid(
        "Name the repository to watch, as owner/name, or choose a workspace whose remote is on GitHub.",
        field="trigger.repository",
    )


def poll_now(ctx: Context, automation_ids: Sequence[int]) -> float:
    """Queues new events, and returns the least seconds to wait before the next poll."""
    from app.automations.triggers import github_polling

    return github_polling.poll_each(ctx, automation_ids)
