"""Stores the writes to GitHub that the user ticked. Dawnrun makes them, so the agent can stay read-only."""

from collections.abc import Iterator
from contextlib import suppress

from sqlmodel import Session

from app.core.github.event import RepositoryEvent
from app.core.github.labels import picked_in
from app.core.github.writes import Comment, Labels, PullRequest, Write
from app.core.problems import Invalid
from app.github.client import connect
from app.github.errors import SignedOut
from app.machine import remotes
from app.outbox import github_writes
from app.runs.execution.agent import label_choice
from app.runs.execution.live import LiveRun
from app.runs.steps import record
from app.store.tables import Change, Run


def publish(run: LiveRun, event: RepositoryEvent | None) -> None:
    # What is wrong with the token or the address is for the attempts to say.
    with suppress(Invalid, SignedOut), connect(run.ctx.settings) as github:
        run.transcript.also_mask(github.secrets)
    writes = list(_writes(run, event))
    run.transcript.flush()

    def store(tx: Session, row: Run) -> None:
        # From here on the work is done, and a kill must not lose its answer.
        row.sqlmodel_update(record.answer_fields(run))
        for repository, content in writes:
            github_writes.add(tx, row, repository, content, now=run.ctx.clock.now())

    run.raise_if_interrupted()
    run.write(store)


def _writes(run: LiveRun, event: RepositoryEvent | None) -> Iterator[tuple[str, Write]]:
    ticked = run.definition.github_writes
    answer = picked_in(
        run.transcript.clean(run.answer or ""), ticked.labels, by_tool=label_choice.chosen(run)
    )
    with run.ctx.db.read() as tx:
        has_changed = tx.get(Change, run.id) is not None
    if ticked.pull_request and has_changed and run.row.checked:
        yield _pushed_to(run), PullRequest(answer.text)
    if not (event and event.number):
        return
    if ticked.comment and answer.text and not run.nothing_to_report:
        yield event.repository, Comment(event.number, answer.text, event.key)
    if answer.labels:
        yield event.repository, Labels(event.number, tuple(answer.labels))
    if answer.refused:
        run.transcript.notice(f"Not among the allowed labels, so not added: {', '.join(answer.refused)}.")


def _pushed_to(run: LiveRun) -> str:
    # Where there is no such repository, the attempt says so, and can be retried once there is.
    with suppress(Invalid):
        return remotes.repository_for(run.ctx, run.definition, pushing=True)
    return ""
