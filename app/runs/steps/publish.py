"""Stores a run's writes to GitHub. Dawnrun makes them, so the agent can stay read-only."""

from collections.abc import Iterator
from contextlib import suppress

from sqlmodel import Session

from app.core.definition import GitHubWrites
from app.core.github.event import RepositoryEvent
from app.core.github.labels import picked_in
from app.core.github.writes import IN_OUTBOX, Comment, HandOver, Labels, Push, Write
from app.core.problems import Invalid, Problem
from app.core.runs.statuses import RunFailed
from app.machine import remotes
from app.outbox import github_writes
from app.runs import budgets, settling
from app.runs.delivery import sender
from app.runs.execution import authorize
from app.runs.execution.agent import tool_files
from app.runs.execution.control import stopped
from app.runs.execution.live import LiveTurn
from app.store import events, github, turns
from app.store.database import DatabaseAway
from app.store.tables import Change, Run

WAIT_SECONDS = 30


class HandedOver(Exception):
    """Leaves the pipeline with the run still going, in the outbox and then on GitHub."""


def to_github(turn: LiveTurn) -> None:
    """Stores the writes that the user ticked, and lets the run end with their outcome if that comes soon."""
    if not turn.run.is_active or turn.definition.github_writes == GitHubWrites():
        return
    # Imported here, since httpx slows the start.
    from app.github.client import connect

    # What is wrong with the token or the address is for the attempts to say.
    with suppress(Problem), connect(turn.ctx.settings) as client:
        turn.transcript.also_mask(client.secrets)
    turn.outcome.answer = turn.outcome.answer and turn.transcript.readable(turn.outcome.answer)
    writes = list(_writes(turn, turn.read(lambda tx: github.event_of(tx, turn.run.id))))
    turn.transcript.flush()

    def store(tx: Session, run: Run) -> None:
        # From here on the work is done, and a kill must not lose its answer.
        settling.store_answer(run, turn.outcome)
        for repository, content in writes:
            github_writes.add(tx, run, repository, content, now=turn.ctx.clock.now())

    turn.control.raise_if_interrupted()
    turn.write(store)
    # The time limit or a restart ends only the wait. Stop still stops the run.
    with suppress(RunFailed):
        sender.send_and_wait(turn.ctx, turn.run.id, seconds=WAIT_SECONDS)
    for write in turn.read(lambda tx: github_writes.of_run(tx, turn.run.id)):
        turn.transcript.notice(write.note or f"{write.description}: in the outbox until it is taken.")


def hand_over(turn: LiveTurn) -> None:
    """Stores the hand-over to the Copilot cloud agent. From then on the run needs no seat or thread here."""
    if turn.definition.model is None:
        authorize.require_model(turn, None)
    event = turn.read(lambda tx: events.event_of(tx, turn.run.id))
    context = event.as_untrusted_block() if event else ""
    turn.transcript.say("prompt", turn.definition.prompt)
    turn.transcript.say("context", context)
    issue = event if isinstance(event, RepositoryEvent) and event.is_issue else None
    repository = issue.repository if issue else remotes.repository_for(turn.ctx, turn.definition)
    prompt = "\n\n".join(filter(None, [turn.definition.prompt, context]))

    def store(tx: Session, run: Run) -> None:
        if run.stop_requested:
            raise stopped()
        budgets.count_run(turn.ctx, tx, run)
        now = turn.ctx.clock.now()
        github_writes.add(tx, run, repository, HandOver(prompt, issue.number if issue else None), now=now)
        turns.close(tx, run, None, now=now)
        run.executor, run.tip_commit = IN_OUTBOX, turn.run.tip_commit

    turn.transcript.flush()
    turn.control.raise_if_interrupted()
    turn.write(store)
    # The server's own sender makes up for it.
    with suppress(DatabaseAway):
        sender.send_due(turn.ctx, host=turn.run.host)
    raise HandedOver


def _writes(turn: LiveTurn, event: RepositoryEvent | None) -> Iterator[tuple[str, Write]]:
    ticked = turn.definition.github_writes
    answer = picked_in(
        turn.transcript.clean(turn.outcome.answer or ""),
        ticked.labels,
        by_tool=tool_files.chosen_labels(turn),
    )
    with turn.ctx.db.read() as tx:
        has_changed = tx.get(Change, turn.run.id) is not None
    if ticked.pull_request and has_changed and turn.run.checked:
        yield _pushed_to(turn), Push("pull_request", answer.text)
    if not (event and event.number):
        return
    if ticked.comment and answer.text and not turn.outcome.is_quiet:
        yield event.repository, Comment(event.number, answer.text, event.key)
    if answer.labels:
        yield event.repository, Labels(event.number, tuple(answer.labels))
    if answer.refused:
        turn.transcript.notice(f"Not among the allowed labels, so not added: {', '.join(answer.refused)}.")


def _pushed_to(turn: LiveTurn) -> str:
    with suppress(Invalid):
        return remotes.repository_for(turn.ctx, turn.definition, pushing=True)
    return turn.definition.workspace or ""
