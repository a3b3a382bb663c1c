"""Makes one attempt at a write. It first looks for what an earlier attempt may have made."""

from functools import partial

from app.context import Context
from app.core.definition import LOCAL_HOST
from app.core.github.writes import Comment, HandOver, Labels, Push
from app.core.problems import Conflict, Problem, Unavailable
from app.core.runs.statuses import RunFailed
from app.github import issues, tasks
from app.github.client import GitHub, connect_signed_in
from app.github.errors import Unconfirmed, as_seen_on
from app.machine import remotes
from app.outbox import own_changes
from app.runs.delivery.outcomes import Result
from app.runs.review import actions, pull_requests
from app.store.tables import CloudTask, QueuedWrite, WriteState


def send(ctx: Context, write: QueuedWrite) -> Result:
    """Sends the write. Raises Unavailable if a later attempt may work, and another Problem if not."""
    sent_before = write.sent_at
    try:
        if isinstance(write.content, Push):
            return Result(_push(ctx, write, write.content))
        with _connect(ctx, write) as github:
            return _send(ctx, github, write, write.content)
    except Unconfirmed:
        raise Unavailable("GitHub did not confirm it, and it does not show there yet.") from None
    except Problem as problem:
        # This attempt is known to have made nothing.
        write.sent_at = sent_before
        if isinstance(problem, RunFailed) and problem.transient:
            raise Unavailable(str(problem)) from None
        raise as_seen_on(write.host, problem) from None


def _connect(ctx: Context, write: QueuedWrite) -> GitHub:
    github = connect_signed_in(ctx.settings)
    github.before_write = partial(_note_sending, ctx, write)
    return github


def _push(ctx: Context, write: QueuedWrite, push: Push) -> str | None:
    # The remote may have been added or changed since the write was stored.
    if not (name := pull_requests.repository_on_github(ctx, LOCAL_HOST, write.run_id)):
        return pull_requests.push_elsewhere(ctx, write, push, partial(_note_sending, ctx, write))
    with _connect(ctx, write) as github:
        return pull_requests.push_to_github(ctx, write, push, github, name)


def _note_sending(ctx: Context, write: QueuedWrite) -> None:
    """Records that a request is about to leave, so that after a kill the next attempt knows of it."""
    with ctx.db.write() as tx:
        row = tx.get(QueuedWrite, write.id)
        if not (row and row.state is WriteState.WAITING and row.attempts == write.attempts):
            raise Conflict("It was discarded, or another attempt has taken over.")
        row.sent_at = write.sent_at = ctx.clock.now()
        row.earlier_tasks = write.earlier_tasks


def _send(ctx: Context, github: GitHub, write: QueuedWrite, content: Comment | Labels | HandOver) -> Result:
    remember = partial(own_changes.save, ctx)
    match content:
        case Comment(number, text, kind="close"):
            return Result(
                issues.close_pull_request(github, write.repository, number, text, remember=remember)
            )
        case Comment(number, text, key):
            return Result(issues.comment(github, write.repository, number, text, key=key).html_url)
        case Labels(number, names):
            added = issues.add_labels(github, write.repository, number, names, remember=remember)
            return Result(remark="" if added or write.sent_at else "It had them already.")
        case HandOver():
            return _hand_over(ctx, github, write, content)


def _hand_over(ctx: Context, github: GitHub, write: QueuedWrite, content: HandOver) -> Result:
    definition, repository, number = (
        actions.find(ctx, write.run_id).definition,
        write.repository,
        content.number,
    )
    options = {"base_branch": remotes.base_branch_for(definition), "model": definition.model}
    if number is None:
        task = _start_once(github, write, content.prompt, options)
        url, remark = tasks.page_of(github, repository, task), f"Started a task in {repository}."
        return Result(
            url, remark, CloudTask(run_id=write.run_id, repository=repository, task_id=task.id, url=url)
        )
    remember = partial(own_changes.save, ctx)
    is_new = issues.assign_to_copilot(
        github, repository, number, instructions=content.prompt, remember=remember, **options
    )
    remark = (
        f"Assigned {repository}#{number} to Copilot."
        if is_new or write.sent_at
        else f"Copilot had {repository}#{number} already, so no prompt was sent. This run follows its work."
    )
    url = f"{github.web_url}/{repository}/issues/{number}"
    return Result(
        url, remark, CloudTask(run_id=write.run_id, repository=repository, issue_number=number, url=url)
    )


def _start_once(
    github: GitHub, write: QueuedWrite, prompt: str, options: dict[str, str | None]
) -> tasks.Task:
    if not write.sent_at:
        write.earlier_tasks = tasks.newest_ids(github, write.repository)
    elif task := tasks.find_started(github, write.repository, prompt, earlier=write.earlier_tasks or ()):
        return task
    return tasks.start_task(github, write.repository, prompt, earlier=write.earlier_tasks, **options)
