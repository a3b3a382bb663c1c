"""Sets the agent to work, and tries again where it failed before it had acted."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count

from app.core.statuses import RunFailed
from app.core.text import span
from app.runs.execution import launch_options
from app.runs.execution.agent_session import AgentSession
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.steps.briefing import Briefing

FIRST_RETRY_SECONDS = 60


@contextmanager
def at_work(run: LiveRun, directory: WorkingDirectory, briefing: Briefing) -> Iterator[AgentSession]:
    """Yields once the agent has answered the prompt, with its conversation still open."""
    with launch_options.launch_for(run, directory) as launch, ExitStack() as opened:
        work = AgentSession(run, directory, launch, opened)
        retries = 0 if run.attended else run.definition.retries
        for attempt in count(1):
            try:
                work.start()
                work.take_turn(run.definition.prompt, briefing.in_words())
                break
            except RunFailed as failure:
                if attempt > retries or not work.may_retry_after(failure):
                    raise
                opened.close()
                _wait_to_retry(run, failure, retry=attempt)
        yield work


def continue_with(run: LiveRun, directory: WorkingDirectory, prompt: str) -> None:
    with launch_options.launch_for(run, directory) as launch, ExitStack() as opened:
        work = AgentSession(run, directory, launch, opened)
        work.start()
        work.take_turn(prompt)


def _wait_to_retry(run: LiveRun, failure: RunFailed, *, retry: int) -> None:
    seconds = FIRST_RETRY_SECONDS * 4 ** (retry - 1)
    plan = f"Trying again in {span(seconds)} (retry {retry} of {run.definition.retries})."
    run.transcript.notice(f"{failure} {plan}")
    run.remember(message=run.transcript.clean(f"{failure} {plan}"))
    with run.time_limit_paused():
        run.ctx.clock.wait(run.halt, seconds)
    run.remember(message=None)
