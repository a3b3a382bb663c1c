"""Queues the turns that the user asks for after a run has ended: follow-ups, comments and Check Again."""

from app.context import Context
from app.core.diffs.comments import as_prompt
from app.core.limits import PROMPT_CHARACTERS
from app.core.problems import Conflict, Invalid
from app.core.runs.statuses import TurnCause
from app.runs.queue import add_follow_up, require_not_paused
from app.runs.review import comments
from app.store import changes, runs, turns
from app.store.tables import Change, ChangeState, Run


def send_comments(ctx: Context, run_id: int, message: str = "") -> Run:
    """Sends the waiting comments as one follow-up. If that is refused, they stay."""
    with ctx.db.write() as tx:
        run, waiting = runs.get(tx, run_id), comments.of_run(tx, run_id)
        if not (prompt := as_prompt(waiting, message)):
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
    with ctx.db.write() as tx:
        run = runs.get(tx, run_id)
        if refusal := why_no_check(run, changes.outline(tx, run_id), on_new_base=on_new_base):
            raise Conflict(refusal)
        require_not_paused(tx)
        run.stop_requested = False
        cause = TurnCause.CHECK_ON_NEW_BASE if on_new_base else TurnCause.CHECK
        turns.enqueue(tx, run, cause, now=ctx.clock.now())
        return run


def why_no_check(run: Run, change: Change | None, *, on_new_base: bool = False) -> str | None:
    """Returns why Check Again is not possible, or None if it is."""
    state = change.state if change else None
    if run.is_busy:
        return "The run is still at work. Wait for it, or stop it."
    if not run.definition.check:
        return "This run had no check command. Give its automation one, and run it again."
    if on_new_base and state is not ChangeState.AWAITING_REVIEW:
        return "Only a change that awaits review can move to today's base. Run the automation again."
    if run.definition.in_worktree and state in (None, ChangeState.DISCARDED):
        return "This run has no change to check. Run the automation again."
    if not (change or run.check_result):
        return "This run did not get as far as its check. Run the automation again."
    return None
