"""Queues the turns that the user asks for after a run has ended: comments, Check Again, Refresh and Merge."""

from app.context import Context
from app.core.limits import PROMPT_CHARACTERS
from app.core.problems import Conflict, Invalid
from app.core.runs.statuses import TurnCause
from app.runs.queue import add_follow_up, require_not_paused
from app.runs.review import actions, comments
from app.store import changes, runs, turns
from app.store.signals import run_topic
from app.store.tables import Change, ChangeState, Run
from app.store.tables.runs import OPEN_STATES


def send_comments(ctx: Context, run_id: int, message: str = "") -> Run:
    """Sends the waiting comments as one follow-up. If that is refused, they stay."""
    with ctx.db.write() as tx:
        run, waiting = runs.get(tx, run_id), comments.of_run(tx, run_id)
        if not (prompt := comments.as_prompt(waiting, message)):
            raise Invalid("There is nothing to send. Comment on a line, or write a message.", field="prompt")
        if len(prompt) > PROMPT_CHARACTERS:
            raise Invalid(
                f"This makes {len(prompt):,} characters, and a follow-up holds {PROMPT_CHARACTERS:,}. "
                "Shorten or delete some comments.",
                field="prompt",
            )
        require_not_paused(tx)
        add_follow_up(ctx, tx, run, prompt)
        for comment in waiting:
            tx.delete(comment)
        return run


def check_again(ctx: Context, run_id: int, *, on_new_base: bool = False) -> Run:
    """Queues Check Again. It starts no agent, so no budget holds it back."""
    return _queue(ctx, run_id, TurnCause.CHECK_ON_NEW_BASE if on_new_base else TurnCause.CHECK)


def refresh(ctx: Context, run_id: int) -> Run:
    """Queues the change's upkeep."""
    return _queue(ctx, run_id, TurnCause.REFRESH)


def merge(ctx: Context, run_id: int, *, wait_seconds: float) -> str | None:
    """Commits a change to its base branch, and says so. Returns None if its check takes longer than this."""
    if merged := actions.merge_if_current(ctx, run_id):
        return merged
    _queue(ctx, run_id, TurnCause.MERGE)
    if not ctx.wait_until(
        lambda tx: not runs.get(tx, run_id).is_busy, run_topic(run_id), seconds=wait_seconds
    ):
        return None
    with ctx.db.read() as tx:
        change, turn = changes.outline(tx, run_id), turns.of_run(tx, run_id)[-1]
    if change and change.state is ChangeState.MERGED:
        return change.reason
    raise Conflict(turn.message or f"Nothing was merged. {change and change.reason}")


def _queue(ctx: Context, run_id: int, cause: TurnCause) -> Run:
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if refusal := why_not(cause, run, changes.outline(tx, run_id)):
            raise Conflict(refusal)
        require_not_paused(tx)
        run.stop_requested = False
        turns.enqueue(tx, run, cause, now=ctx.clock.now())
        return run


def why_not(cause: TurnCause, run: Run, change: Change | None) -> str | None:
    """Returns why a turn with no agent is not possible, or None if it is."""
    state = change.state if change else None
    if run.is_busy:
        return "The run is still at work. Wait for it, or stop it."
    if cause in (TurnCause.REFRESH, TurnCause.MERGE):
        return None if state in changes.FOLLOWED else "This run has no open change. Run the automation again."
    if not run.definition.check:
        return "This run had no check command. Give its automation one, and run it again."
    if cause.is_on_todays_base and not (change and change.is_open):
        return (
            "Only a change that awaits review or is kept can move to today's base. Run the automation again."
        )
    if run.definition.in_worktree and state not in (*OPEN_STATES, ChangeState.APPLIED):
        return "This run has no change to check. Run the automation again."
    if not (change or run.check_result):
        return "This run did not get as far as its check. Run the automation again."
    return None
