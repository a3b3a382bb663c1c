"""Polls GitHub for the events of local automations, and queues them.

It is imported only once there is such an automation, since importing httpx slows the start.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from sqlmodel import Session

from app.context import Context
from app.core.github.trigger import GitHubTrigger
from app.core.preferences import AlertKind
from app.core.problems import Problem, Unavailable
from app.core.runs.statuses import Cause, Reason, Status
from app.core.text.secrets import Mask
from app.github.client import GitHub, connect
from app.github.errors import SIGN_IN
from app.github.feeds import MOST_ITEMS, Position
from app.github.polling import Found, poll, starting_at
from app.github.repositories import why_writers_are_unknown
from app.outbox import alerting, own_changes
from app.runs import event_queue
from app.store import runs
from app.store.github import refused_watches
from app.store.tables import Automation, Watch

POLLING_SLOWLY = (
    "Events may be noticed late: without a token GitHub allows few requests an hour, so Dawnrun polls "
    f"less often. {SIGN_IN}"
)


CUT_SHORT = (
    f"Over {MOST_ITEMS:,} things of one kind happened in the repository since it was last read. "
    "The older ones were not read, and started no run."
)


class _Reading(NamedTuple):
    """What a poll found, and what it leaves in the watch."""

    found: Found
    problem: str | None
    is_refused: bool


def poll_each(ctx: Context, automation_ids: Sequence[int]) -> float:
    """Queues each automation's new events, and returns the least seconds to wait before the next poll."""
    try:
        github = connect(ctx.settings)
    except Problem as problem:
        for each in automation_ids:
            _update(ctx, each, partial(_failure, problem, ctx.clock.now()))
        return 0
    with github:
        for each in automation_ids:
            _update(ctx, each, partial(_read, ctx, github))
    return max(github.cooldown_seconds, github.pace.seconds_left())


def _update(ctx: Context, automation_id: int, read: Callable[[GitHubTrigger, _Reading], _Reading]) -> None:
    with ctx.db.read() as tx:
        seen, automation = tx.get(Watch, automation_id), tx.get(Automation, automation_id)
    if not (seen and automation and isinstance(trigger := automation.definition.trigger, GitHubTrigger)):
        return
    positions = {name: Position(**each) for name, each in seen.positions.items()}
    last = _Reading(Found([], positions), seen.problem, seen.is_refused)
    if (new := read(trigger, last)) == last:
        return
    with ctx.db.write() as tx:
        watch, latest = tx.get(Watch, automation_id), tx.get(Automation, automation_id)
        # If another server polled or the automation was edited meanwhile, the next poll reads these events.
        if watch and latest and (watch.positions, latest.revision) == (seen.positions, automation.revision):
            _store(tx, watch, latest, new, now=ctx.clock.now())


def _store(tx: Session, watch: Watch, automation: Automation, new: _Reading, *, now: datetime) -> None:
    # A cause, such as an expired token, gets one alert however many automations it stops.
    if new.is_refused and not watch.is_refused and new.problem not in refused_watches(tx):
        body = f"{new.problem}\nThis stops {automation.name}. The Inbox names any others."
        alerting.raise_general_alert(tx, AlertKind.FAILURE, "GitHub's events start no runs", body, now=now)
    if new.found.is_cut_short:
        skipped = {"status": Status.SKIPPED, "reason": Reason.MISSED, "message": CUT_SHORT}
        runs.add(tx, automation, Cause.EVENT, now=now, finished_at=now, **skipped)
    watch.positions = {name: each.model_dump(mode="json") for name, each in new.found.positions.items()}
    watch.problem, watch.is_refused = new.problem, new.is_refused
    event_queue.enqueue(tx, automation, new.found.events, now=now)


def _read(ctx: Context, github: GitHub, trigger: GitHubTrigger, last: _Reading) -> _Reading:
    load_own_changes = partial(own_changes.load, ctx, trigger.repository)
    needs_writers = not trigger.include_non_writers and trigger.events != ("workflow_failed",)
    try:
        found = poll(github, trigger, last.found.positions, load_own_changes=load_own_changes)
        # This counts against the rate limit and a poll with no news does not, so it is not asked every time.
        must_ask = needs_writers and (found != last.found or last.problem)
        refusal = why_writers_are_unknown(github, trigger.repository) if must_ask else None
    except Problem as problem:
        return _failure(problem, github.server_time, trigger, last)
    mask = Mask(ctx.secrets() | github.secrets if found.events else ())
    warning = refusal or (POLLING_SLOWLY if github.cooldown_seconds else None)
    return _Reading(
        found._replace(events=[each.masked(mask) for each in found.events]), warning, bool(refusal)
    )


def _failure(problem: Problem, now: datetime, trigger: GitHubTrigger, last: _Reading) -> _Reading:
    found = Found([], starting_at(now, trigger) | last.found.positions)
    # An outage says nothing about a refusal, which must not be reported afresh after each.
    if isinstance(problem, Unavailable) and last.is_refused:
        return last._replace(found=found)
    return _Reading(found, f"Events cannot be read. {problem}", not isinstance(problem, Unavailable))
