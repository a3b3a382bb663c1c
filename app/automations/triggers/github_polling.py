"""Polls GitHub for the events of local automations.

It is imported only once there is such an automation, since importing httpx slows the start.
"""

from collections.abc import Sequence
from functools import partial

from app.context import Context
from app.core.github.trigger import GitHubTrigger
from app.core.problems import Problem
from app.core.text.secrets import Mask
from app.github.client import GitHub, connect
from app.github.cursor import Cursor
from app.github.errors import SIGN_IN, RateLimited
from app.github.polling import poll
from app.github.repositories import why_writers_are_unknown
from app.outbox import own_changes
from app.runs import event_queue
from app.store.tables import Automation, Watch

POLLING_SLOWLY = (
    "Events may be noticed late: without a token GitHub allows few requests an hour, so Dawnrun polls "
    f"less often. {SIGN_IN}"
)


def poll_each(ctx: Context, automation_ids: Sequence[int]) -> float:
    """Queues each automation's new events, and returns the least seconds to wait before the next poll."""
    remaining = list(automation_ids)
    try:
        with connect(ctx.settings) as github:
            while remaining:
                _poll_or_record_problem(ctx, github, remaining[0])
                del remaining[0]
    except Problem as problem:
        _record_problem(ctx, remaining, problem)
        return problem.wait_seconds if isinstance(problem, RateLimited) else 0
    return github.cooldown_seconds


def _poll_or_record_problem(ctx: Context, github: GitHub, automation_id: int) -> None:
    """Records a repository's problem, so that it holds up no other.

    A rate limit applies to all of them, so it is raised.
    """
    try:
        _poll(ctx, github, automation_id)
    except RateLimited:
        raise
    except Problem as problem:
        _record_problem(ctx, [automation_id], problem)


def _poll(ctx: Context, github: GitHub, automation_id: int) -> None:
    with ctx.db.read() as tx:
        seen, automation = tx.get(Watch, automation_id), tx.get(Automation, automation_id)
    if not (seen and automation and isinstance(trigger := automation.definition.trigger, GitHubTrigger)):
        return
    cursor = Cursor.model_validate(seen.cursor) if seen.cursor else None
    load_own_changes = partial(own_changes.load, ctx, trigger.repository)
    polled = poll(github, trigger, cursor, load_own_changes=load_own_changes)
    # This check counts against the rate limit and a poll with no news does not, so it is not made every time.
    needs_writers = not trigger.include_non_writers and trigger.events != ("workflow_failed",)
    must_check = needs_writers and (polled.cursor != cursor or seen.problem)
    warning = why_writers_are_unknown(github, trigger.repository) if must_check else None
    warning = warning or (POLLING_SLOWLY if github.cooldown_seconds else None)
    if (polled.cursor, warning) == (cursor, seen.problem):
        return
    mask = Mask(ctx.secrets() | github.secrets)
    events = [event.masked(mask) for event in polled.events]
    with ctx.db.write() as tx:
        watch, latest = tx.get(Watch, automation_id), tx.get(Automation, automation_id)
        # If another server polled or the automation was edited meanwhile, the next poll reads these events.
        if watch and latest and (watch.cursor, latest.revision) == (seen.cursor, automation.revision):
            watch.cursor, watch.problem = polled.cursor.model_dump(mode="json"), warning
            event_queue.enqueue(tx, latest, events, now=ctx.clock.now())


def _record_problem(ctx: Context, automation_ids: Sequence[int], problem: Problem) -> None:
    with ctx.db.write() as tx:
        for watch in filter(None, (tx.get(Watch, each) for each in automation_ids)):
            watch.problem = f"Events cannot be read. {problem}"
