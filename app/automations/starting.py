"""Run now, wherever the automation runs."""

from app.automations import editing
from app.context import Context
from app.core.actors import Actor
from app.runs import queue


def run_now(ctx: Context, automation_id: int, *, by: Actor = Actor.PROGRAM) -> queue.Started:
    if not editing.find(ctx, automation_id).definition.cloud:
        return queue.run_now(ctx, automation_id, by=by)
    from app.cloud import starting

    return starting.run_now(ctx, automation_id, by=by)
