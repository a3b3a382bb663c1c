"""Starts, stops and follows up a run wherever it executes: on one of Dawnrun's hosts, or on GitHub."""

from typing import Protocol

from app.context import Context
from app.core.limits import PROMPT_CHARACTERS
from app.core.problems import Invalid
from app.runs import queue
from app.store import automations, runs
from app.store.tables import Automation, Run


class Target(Protocol):
    def run_now(self, ctx: Context, automation_id: int) -> queue.Started:
        """Starts a run, even of a disabled automation. If one is already active, it returns that one."""

    def stop(self, ctx: Context, run_id: int) -> Run:
        """Stops the run or its follow-up. One that has ended is left as it is."""

    def follow_up(self, ctx: Context, run_id: int, prompt: str) -> Run:
        """Sends another prompt to the agent of a run that has ended."""


def run_now(ctx: Context, automation_id: int, *, given: str | None = None) -> queue.Started:
    """Starts a run, with `given` as its input."""
    with ctx.db.read() as tx:
        automation = automations.get(tx, automation_id)
    if given is None:
        return _target_of(automation).run_now(ctx, automation_id)
    if automation.is_on_github:
        raise Invalid("A cloud automation takes no input. Run it without.", field="input")
    return queue.run_with_input(ctx, automation_id, given)


def run_again(ctx: Context, run_id: int) -> queue.Started:
    """Starts the run's automation as it is now, with the run's event."""
    with ctx.db.read() as tx:
        run = runs.get(tx, run_id)
    # A cloud automation's events stay on GitHub.
    if run.automation_id and run.definition.cloud:
        return run_now(ctx, run.automation_id)
    return queue.run_again(ctx, run_id)


def stop(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        target = _target_of(runs.get(tx, run_id))
    return target.stop(ctx, run_id)


def follow_up(ctx: Context, run_id: int, prompt: str) -> Run:
    if not prompt.strip() or len(prompt) > PROMPT_CHARACTERS:
        raise Invalid(f"Write a follow-up of 1 to {PROMPT_CHARACTERS:,} characters.", field="prompt")
    with ctx.db.read() as tx:
        target = _target_of(runs.get(tx, run_id))
        queue.require_not_paused(tx)
    return target.follow_up(ctx, run_id, prompt)


def _target_of(subject: Automation | Run) -> Target:
    if not subject.is_on_github:
        return queue
    # It loads GitHub's client, which most servers never need.
    from app.cloud import target

    return target
