"""Gives the agent a turn. First turns, repairs, follow-ups and the assistant's turns all go this way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sqlmodel import Session

from app.core.definition import SCRIPT_AGENT
from app.core.runs.statuses import CannotResume, Reason, RunFailed, TurnCause, UsageLimit, WaitingFor
from app.core.runs.warnings import WarningKind, listed
from app.core.text.formatting import span
from app.core.waits import Wait
from app.runs.execution import budgets, commands
from app.runs.execution.agent import launch_options
from app.runs.execution.agent.agent_session import AgentSession
from app.runs.execution.live import LiveRun
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.steps import findings
from app.store import turns
from app.store.tables import Run

FIRST_RETRY_SECONDS = 60


class Agent:
    def __init__(self, run: LiveRun, directory: WorkingDirectory, session: AgentSession) -> None:
        self._run, self._directory, self._session = run, directory, session
        self._answers: list[str] = []

    def take_first_turn(self, context: str) -> None:
        """Counts the run against the budgets, and tries again where the agent failed before it had acted."""
        run = self._run

        def open_turn(tx: Session, row: Run) -> None:
            budgets.count_run(run, tx)
            row.notes_digest = launch_options.notes_digest(run.automation.notes if run.automation else "")
            row.tip_commit = run.tip
            turns.begin(tx, run.id, TurnCause.FIRST, now=run.ctx.clock.now())

        context = "" if run.definition.agent == SCRIPT_AGENT else context
        run.begin()
        if run.continues:
            run.write(lambda tx, _: turns.reopen_last(tx, run.id))
        else:
            run.write(open_turn)
            run.transcript.say("prompt", run.definition.prompt)
            run.transcript.say("context", context)
            run.continues = True
        for attempt in count(1):
            try:
                self._take_turn(run.definition.prompt, context, resume=None)
                return
            except RunFailed as failure:
                if run.definition.agent == SCRIPT_AGENT:
                    raise commands.as_outage_if_offline(run, failure, run.answer or "") from None
                if not self._may_retry(failure, attempt):
                    raise
                _wait_to_retry(run, failure, retry=attempt)

    def resume(self, wait: Wait) -> None:
        """Goes on with the conversation that was cut off."""
        run, prompt = self._run, _resume_prompt(wait)

        def open_turn(tx: Session, row: Run) -> None:
            if reached := budgets.used_up(run.ctx, tx, row.automation_id, counting_runs=False):
                raise UsageLimit(f"The run was cut off. {reached}", reason=Reason.OVER_BUDGET)
            if wait.made_progress:
                turns.begin(tx, run.id, TurnCause.RESUME, now=run.ctx.clock.now())
            else:
                turns.reopen_last(tx, run.id)

        run.begin()
        run.write(open_turn)
        if wait.made_progress:
            run.transcript.say("prompt", prompt)
        try:
            self._take_turn(prompt, resume=run.row.session_id)
        except CannotResume as failure:
            raise RunFailed(Reason.INTERRUPTED, f"The run was cut off, and cannot go on. {failure}") from None

    def follow_up(self, prompt: str) -> None:
        self._run.begin()
        self._take_turn(prompt, resume=self._run.row.session_id)

    def repair(self, failure: RunFailed, prompt: str) -> None:
        run = self._run
        if self._session.over_budget:
            raise self._session.over_budget

        def open_turn(tx: Session, row: Run) -> None:
            turns.close(tx, row, failure, now=run.ctx.clock.now())
            turns.begin(tx, run.id, TurnCause.REPAIR, now=run.ctx.clock.now())

        run.write(open_turn)
        run.transcript.say("prompt", prompt)
        try:
            self._take_turn(prompt, resume=run.row.session_id)
        except CannotResume:
            task = run.definition.prompt
            earlier = f"This continues earlier work, whose edits are in place. The task was:\n\n{task}"
            run.transcript.say("context", earlier)
            self._take_turn(prompt, earlier, resume=None)

    def warn_if_kept_from_its_work(self) -> None:
        """Call last: a change that passed its check shows that no refusal was in the way."""
        run, session = self._run, self._session
        if run.row.checked and self._directory.change_id:
            return
        standing = list(session.authorizer.standing_refusals.values())
        reassures = run.nothing_to_report or findings.reassures(run)
        got_nowhere = reassures or session.call_endings == {"failed"}
        if refusal := (standing[-1] if standing else run.refusal if got_nowhere else None):
            run.warn(WarningKind.REFUSED, f"The agent may not have done its work: {refusal.explained()}")
        elif reassures and (run.missing_servers or session.call_endings == {"failed"}):
            cause = (
                f"lacked the MCP server {listed(run.missing_servers)}"
                if run.missing_servers
                else "saw every call fail"
            )
            run.warn(
                WarningKind.COULD_NOT_LOOK,
                f"The agent reported nothing new, but it {cause}. Read the session for why.",
            )

    def _take_turn(self, prompt: str, context: str = "", *, resume: str | None) -> None:
        run, directory, session = self._run, self._directory, self._session
        if directory.tracker:
            directory.tracker.may_be_behind = True
            secrets = (run.ctx.folder.secrets / name for name in run.definition.secrets)
            directory.tracker.keep_out([*secrets, run.folder.sign_in_tokens])
        if directory.worktree:
            directory.worktree.tracker.bring_back_left_out()
        answer = session.converse(prompt, context, resume=resume)
        self._answers += [answer] if answer.strip() else []
        run.answer = "\n\n".join(self._answers) or answer
        run.raise_if_interrupted()
        self._collect_edits()

        silent, is_first = not answer.strip(), len(self._answers) <= bool(answer.strip())
        declared = launch_options.declared_nothing_to_report(run) or (
            silent and run.definition.agent == SCRIPT_AGENT
        )
        # A repair adds to an answer, and cannot make the run a quiet one.
        run.nothing_to_report = declared and (is_first or run.nothing_to_report)
        if silent and session.was_refused:
            assert run.refusal
            raise RunFailed(
                Reason.PERMISSION_DENIED, f"The agent gave no answer after {run.refusal.explained()}"
            )
        if silent and not (declared or directory.change_id or findings.any_reported(run)):
            raise RunFailed(
                Reason.AGENT_ERROR,
                "The agent ended its turn with no answer and no change. "
                "Read its session, check its model, then run it again.",
            )

    def _collect_edits(self) -> None:
        if tracker := self._directory.tracker:
            top, known = tracker.git.folder, tracker.state.edited_by_hand
            edited = (
                Path(os.path.normpath(self._directory.cwd / path)) for path in self._session.edited_paths
            )
            known[:] = {*known, *(str(path.relative_to(top)) for path in edited if path.is_relative_to(top))}
            before = tracker.state.change
            tracker.collect()
            if self._run.row.check_result and tracker.state.change != before:
                self._run.remember(checked=False, check_result=None)

    def _may_retry(self, failure: RunFailed, attempt: int) -> bool:
        """An outage, and with `resume` a usage limit, is waited out in the queue instead."""
        run = self._run
        is_limit = isinstance(failure, UsageLimit) and not run.definition.may_resume
        return (
            (is_limit or failure.reason is Reason.AGENT_UNAVAILABLE)
            and not run.has_acted
            and attempt <= run.definition.retries
            and not (run.attended or run.halt.is_set())
        )


@contextmanager
def ready(run: LiveRun, directory: WorkingDirectory) -> Iterator[Agent]:
    with launch_options.launch_for(run, directory) as launch:
        yield Agent(run, directory, AgentSession(run, directory, launch))


def _wait_to_retry(run: LiveRun, failure: RunFailed, *, retry: int) -> None:
    seconds = FIRST_RETRY_SECONDS * 4 ** (retry - 1)
    plan = f"Trying again in {span(seconds)} (retry {retry} of {run.definition.retries})."
    run.transcript.notice(f"{failure} {plan}")
    run.remember(message=run.transcript.clean(f"{failure} {plan}"))
    with run.waiting_for(WaitingFor.RETRY):
        run.ctx.clock.wait(run.halt, seconds)
    run.remember(message=None)
    run.raise_if_interrupted()


def _resume_prompt(wait: Wait) -> str:
    cause = {WaitingFor.NETWORK: "a lost connection", WaitingFor.LIMIT: "a usage limit", None: "a restart"}
    return (
        f"From Dawnrun: your work was cut off by {cause[wait.waiting_for]} at "
        f"{wait.since.isoformat(timespec='seconds')}. Your files are as you left them, and the processes "
        "that you started have ended. Nothing was run again, and your last call may or may not have taken "
        "effect, so look before you repeat it. Go on with the task, and end with your whole answer."
    )
