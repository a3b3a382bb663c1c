"""The writes to GitHub that the user ticked. Dawnrun makes them, so the agent can stay read-only."""

from collections.abc import Callable
from functools import partial

from app.core.github.event import RepositoryEvent
from app.core.github.labels import picked_in
from app.core.permissions.actions import ActionKind
from app.core.problems import Problem
from app.core.statuses import Reason, RunFailed
from app.github import issues
from app.github.client import GitHub, connect
from app.outbox import own_changes
from app.runs.execution.live import LiveRun
from app.runs.review import pull_requests
from app.store.tables import Change


def publish(run: LiveRun, event: RepositoryEvent | None) -> None:
    """One write that fails keeps none of the others back, and fails the run."""
    with connect(run.ctx.settings) as github:
        run.transcript.also_mask(github.secrets)
        failures = [_attempt(run, what, write) for what, write in _writes(run, github, event).items()]
    if any(failures):
        raise RunFailed(Reason.WRITE_FAILED, f"The work is done, but: {' '.join(filter(None, failures))}")


def _writes(run: LiveRun, github: GitHub, event: RepositoryEvent | None) -> dict[str, Callable[[], str]]:
    ticked, writes = run.definition.github_writes, dict[str, Callable[[], str]]()
    answer = picked_in(run.transcript.clean(run.answer or ""), ticked.labels)
    with run.ctx.db.read() as tx:
        has_changed = tx.get(Change, run.id) is not None
    if ticked.pull_request and has_changed and run.row.checked:
        writes["Open a draft pull request"] = partial(_propose, run, github, answer.text)
    if event is None:
        return writes
    subject = f"{event.repository}#{event.number}"
    if ticked.comment and answer.text and not run.nothing_to_report:
        writes[f"Comment on {subject}"] = partial(_comment, run, github, event, answer.text)
    if answer.labels:
        writes[f"Label {subject} {', '.join(answer.labels)}"] = partial(
            _label, run, github, event, answer.labels
        )
    if answer.refused:
        run.transcript.notice(f"Not among the allowed labels, so not added: {', '.join(answer.refused)}.")
    return writes


def _attempt(run: LiveRun, what: str, write: Callable[[], str]) -> str | None:
    """Return what went wrong, if anything did."""
    run.raise_if_interrupted()
    failure = None
    try:
        detail = f"{what}: done. {write()}".strip()
    except Problem as problem:
        detail = failure = f"{what} failed. {problem}"
    run.transcript.activity(ActionKind.OTHER, what, detail=detail)
    run.transcript.notice(detail)
    return failure


def _propose(run: LiveRun, github: GitHub, body: str) -> str:
    return pull_requests.open_draft(run.ctx, github, run.id, body=body, once_ended=False)


def _comment(run: LiveRun, github: GitHub, event: RepositoryEvent, text: str) -> str:
    return issues.comment(github, event.repository, event.number, text, key=event.key).html_url


def _label(run: LiveRun, github: GitHub, event: RepositoryEvent, labels: list[str]) -> str:
    remember = partial(own_changes.save, run.ctx)
    added = issues.add_labels(github, event.repository, event.number, labels, remember=remember)
    return "" if added else "It had them already."
