"""Posts a follow-up as a comment on the run's pull request, the only public way to reach GitHub's agent."""

import threading

from app.context import Context
from app.core.permissions.actions import ActionKind
from app.core.problems import Conflict, Invalid
from app.core.runs.events import TEXT_CHARACTERS
from app.github import issues
from app.github.client import connect_signed_in
from app.runs.execution.transcript import Transcript
from app.store import sessions
from app.store.tables import CloudTask, Run

# Leaves room for the mention and the marker.
MAX_CHARACTERS = TEXT_CHARACTERS - 100

# A session has one writer at a time.
_posting = threading.Lock()


def post(ctx: Context, run: Run, prompt: str) -> None:
    if len(prompt) > MAX_CHARACTERS:
        raise Invalid(
            f"A comment on GitHub holds at most {MAX_CHARACTERS:,} characters. Shorten it.", field="prompt"
        )
    with _posting:
        with ctx.db.read() as tx:
            task, end = tx.get_one(CloudTask, run.id), sessions.end_of(tx, run.id)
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
