"""Skips the fix of a failed workflow when another run has that work, or the branch no longer needs it."""

from contextlib import suppress
from datetime import timedelta

from sqlmodel import Session, col, select

from app.core.github.event import RepositoryEvent
from app.core.problems import Problem
from app.core.runs.statuses import Reason, RunSkipped, Status
from app.runs.execution.live import LiveTurn
from app.runs.steps import other_changes
from app.store import github
from app.store.tables import Run

# A commit that fails later than this, as in a nightly workflow, fails for a new cause.
ONE_COMMITS_CI = timedelta(hours=6)


def skip_if_needless(turn: LiveTurn) -> None:
    event = turn.read(lambda tx: github.event_of(tx, turn.run.id))
    if not (event and event.workflow and turn.repository and turn.definition.makes_changes):
        return
    with turn.control.calling_a_remote():
        if _has_gone_green(turn, event):
            raise RunSkipped(Reason.NOTHING_NEW, f"{event.in_words()}, and has passed there since.")
    if run_id := _open_fix(turn, event):
        raise RunSkipped(Reason.NOTHING_NEW, f"{event.in_words()}. A fix is ready in run {run_id}.")
    if run_id := turn.read(lambda tx: _run_for_its_commit(tx, turn.run, event)):
        raise RunSkipped(Reason.NOTHING_NEW, f"{event.in_words()}. Run {run_id} was for the same commit.")


def _has_gone_green(turn: LiveTurn, event: RepositoryEvent) -> bool:
    # Imported here, since httpx slows the start.
    from app.github import client, workflows

    # Where GitHub does not say, the failure stands.
    with suppress(Problem), client.connect(turn.ctx.settings) as connection:
        return workflows.have_passed_since(connection, event)
    return False


def _open_fix(turn: LiveTurn, event: RepositoryEvent) -> int | None:
    """Returns one of the runs whose changes, between them, are for all of the event's workflows."""
    left = {each.name for each in event.workflows}
    for run_id in other_changes.on_their_way(turn):
        with turn.ctx.db.read() as tx:
            earlier = github.event_of(tx, run_id)
        if earlier and not (left := left - {each.name for each in earlier.workflows}):
            return run_id
    return None


def _run_for_its_commit(tx: Session, run: Run, event: RepositoryEvent) -> int | None:
    """Returns a recent run for the same commit, unless a workflow was run again and has failed again."""
    recent = select(Run.id).where(
        Run.automation_id == run.automation_id,
        Run.id != run.id,
        col(Run.status).in_((Status.COMPLETED, Status.FAILED)),
        Run.created_at > run.created_at - ONE_COMMITS_CI,
    )
    for run_id in tx.exec(recent).all() if all(each.attempt == 1 for each in event.workflows) else ():
        if (earlier := github.event_of(tx, run_id)) and earlier.is_of_one_commit_with(event):
            return run_id
    return None
