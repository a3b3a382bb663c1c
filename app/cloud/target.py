"""Starts, stops and follows up runs that GitHub executes."""

import threading

from sqlmodel import Session, col, delete

from app.cloud import mirror, progress
from app.context import Context
from app.core.permissions.actions import ActionKind
from app.core.problems import Conflict, Invalid, Problem
from app.core.runs.events import TEXT_CHARACTERS
from app.core.runs.statuses import Cause
from app.github import issues
from app.github.automations import run_now as run_on_github
from app.github.client import connect_signed_in
from app.runs import queue
from app.runs.execution.transcript import Transcript
from app.runs.queue import Started
from app.store import automations, runs, sessions
from app.store.database import retry_while_away
from app.store.tables import CloudTask, Run

# Leaves room for the mention and the marker.
MAX_CHARACTERS = TEXT_CHARACTERS - 100

# A session has one writer at a time.
_posting = threading.Lock()


def run_now(ctx: Context, automation_id: int) -> Started:
    # The row comes first, so that a second click finds it and is not billed too.
    with ctx.db.write() as tx:
        automation, link = automations.get(tx, automation_id), mirror.link_of(tx, automation_id)
        if active := runs.active_of(tx, automation_id):
            return Started(active, is_new=False)
        queue.require_reviewed(automation)
        queue.require_not_paused(tx)
        if why := link.why_no_run_now(automation.definition):
            raise Conflict(why)
        run = progress.add_run(tx, automation, link, Cause.MANUAL, at=ctx.clock.now(), task_id=None)
    try:
        with connect_signed_in(ctx.settings) as github:
            task_id = run_on_github(github, link.repository, link.github_id)
    except Problem:
        # Should a task have begun after all, Refresh finds it.
        with ctx.db.write() as tx:
            _delete_run(tx, run.id)
        raise
    retry_while_away(lambda: _save_task_id(ctx, automation_id, run.id, task_id))
    return Started(run, is_new=True)


def stop(ctx: Context, run_id: int) -> Run:
    with ctx.db.read() as tx:
        run, task = runs.get(tx, run_id), tx.get_one(CloudTask, run_id)
    if run.is_active:
        raise Conflict(f"GitHub lets no other program stop its agent. Stop it at {task.url}")
    return run


def follow_up(ctx: Context, run_id: int, prompt: str) -> Run:
    """Posts the prompt as a comment on the run's pull request, the only public way to reach the agent."""
    if len(prompt) > MAX_CHARACTERS:
        raise Invalid(
            f"A comment on GitHub holds at most {MAX_CHARACTERS:,} characters. Shorten it.", field="prompt"
        )
    with _posting:
        with ctx.db.read() as tx:
            run, task, end = runs.get(tx, run_id), tx.get_one(CloudTask, run_id), sessions.end_of(tx, run_id)
        if not task.pull_number:
            raise Conflict(f"This run has made no pull request to comment on. Continue it at {task.url}")
        with connect_signed_in(ctx.settings) as github:
            transcript = Transcript(ctx, run, ctx.secrets() | github.secrets, position=end)
            text = f"@copilot {transcript.clean(prompt)}"
            comment = issues.comment(
                github, task.repository, task.pull_number, "", own=text, key=f"{task.url}:{end}"
            )
        subject = f"{task.repository}#{task.pull_number}"
        transcript.say("prompt", prompt)
        transcript.notice(f"Posted as an @copilot comment on {subject}. Copilot answers there.")
        transcript.activity(ActionKind.OTHER, f"Comment on {subject}", detail=comment.html_url)
        transcript.flush()
    return run


def _save_task_id(ctx: Context, automation_id: int, run_id: int, task_id: str) -> None:
    with ctx.db.write() as tx:
        found_by_refresh = mirror.run_of(tx, automation_id, task_id)
        if found_by_refresh and found_by_refresh.id != run_id:
            _delete_run(tx, found_by_refresh.id)
        if task := tx.get(CloudTask, run_id):
            task.task_id = task_id


def _delete_run(tx: Session, run_id: int) -> None:
    tx.exec(delete(Run).where(col(Run.id) == run_id))
