"""Records how a run or a follow-up ended, with all that follows from it, in one transaction."""

from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from sqlmodel import Session

from app.core.definition import LOCAL_HOST
from app.core.permissions.refusals import merged
from app.core.runs.statuses import CheckResult, Outage, Reason, RunEnded, RunFailed, Status
from app.core.runs.warnings import DID_NOT_SEE, RunWarning, WarningKind, replacing
from app.core.text.formatting import shorten
from app.core.waits import Wait
from app.outbox import github_writes
from app.runs import approvals, chains, event_queue, postponing
from app.runs.execution.live import LiveRun
from app.runs.steps import notify
from app.store import runs, sessions, turns, waits
from app.store.tables import Automation, Run

SUMMARY_CHARACTERS = 160


def record(live: LiveRun, ending: RunEnded | None) -> None:
    """`ending` is None for success."""
    if ending:
        ending.args = (live.transcript.clean(str(ending)),)
    if ending and live.queued:
        live.transcript.say("failure", str(ending))
    if isinstance(ending, Outage):
        ending.cut_work_off = live.has_acted
    wait = live.wait_after(ending) if ending else None
    if wait and (wait.made_progress or not live.earlier_wait):
        live.transcript.notice(postponing.in_words(wait, live.ctx.clock.zone()))
    live.transcript.flush()
    live.write(partial(_record, live, ending, wait))


def end_orphaned(tx: Session, run: Run, ending: RunEnded, *, now: datetime, zone: ZoneInfo) -> None:
    """End a run or a follow-up that no thread will record."""
    if run.follow_up:
        sessions.append(tx, run.id, "failure", str(ending), at=now)
        end_follow_up(tx, run, ending, now=now)
    elif github_writes.of_run(tx, run.id) and not run.stop_requested:
        # Its work was done, and only its writes were left.
        refusal = github_writes.failure_of(tx, run.id)
        if conclude(tx, run, refusal, now=now, zone=zone) and refusal is None:
            advance_mark(tx, run, run.tip_commit)
    elif _put_back(tx, run, ending, now=now):
        return
    elif wait := postponing.wait_after_crash(tx, run, ending, now=now):
        postponing.postpone(tx, run, wait, now=now, zone=zone)
    else:
        conclude(tx, run, ending, now=now, zone=zone)


def conclude(
    tx: Session,
    run: Run,
    ending: RunEnded | None,
    *,
    now: datetime,
    zone: ZoneInfo,
    quiet: bool = False,
    **found: Any,
) -> bool:
    """Return False if the run had already ended."""
    status = ending.status if ending else Status.COMPLETED
    why: dict[str, Any] = {"reason": ending.reason, "message": str(ending)} if ending else {}
    if not runs.move(tx, run.id, status, now=now, **why, **found):
        return False
    turns.close(tx, run, ending, now=now)
    approvals.withdraw(tx, run.id)
    if status is Status.CANCELLED:
        github_writes.discard(tx, run.id)
    notify.of_outcome(tx, run, ending, quiet=quiet, now=now, zone=zone)
    if postponing.never_got_through(tx, run, ending):
        event_queue.put_back(tx, run)
    chains.start_followers(tx, run, now=now)
    waits.forget(tx, run.id)
    return True


def end_plainly(tx: Session, run: Run, ending: RunEnded, *, now: datetime) -> None:
    """Fail a run whose outcome could not be recorded, and attempt nothing that could fail in the same way."""
    message = (
        "Its outcome could not be recorded, though the agent may have acted. Dawnrun's log has the cause."
    )
    runs.move(tx, run.id, Status.FAILED, now=now, reason=ending.reason, message=message)
    end_follow_up(tx, run, RunFailed(ending.reason, message), now=now)


def end_follow_up(tx: Session, run: Run, ending: RunEnded | None, *, now: datetime) -> None:
    """It changes neither the run's status nor the mark."""
    turns.close(tx, run, ending, now=now)
    approvals.withdraw(tx, run.id)
    run.waiting_for = None
    run.warnings = replacing(run.warnings, [WarningKind.UNCHECKED_FOLLOW_UP], _unless_checked(run))
    notify.of_follow_up(tx, run, ending, now=now)


def advance_mark(tx: Session, run: Run, tip: str | None) -> None:
    automation = tx.get(Automation, run.automation_id) if run.automation_id else None
    kinds = {warning.kind for warning in run.warnings or ()}
    if automation and automation.workspace == run.definition.workspace and kinds.isdisjoint(DID_NOT_SEE):
        # The start, not the end: what happened during the run belongs to the next one.
        automation.last_success_at = run.started_at
        automation.last_commit = tip or automation.last_commit


def answer_fields(live: LiveRun) -> dict[str, Any]:
    """Returns the run's answer and refusal, as fields of its row."""
    answer = live.transcript.readable(live.answer) if live.answer is not None else None
    summary = _quiet_summary(answer or "") if live.nothing_to_report else _summary(answer or "")
    return {"output": answer, "summary": summary, "refusal": live.refusal}


def _record(live: LiveRun, ending: RunEnded | None, wait: Wait | None, tx: Session, run: Run) -> None:
    now, zone = live.ctx.clock.now(), live.ctx.clock.zone()
    run.refusals = merged(run.all_refusals, live.refusals) or None
    run.setup_hosts = tuple(dict.fromkeys(live.setup_hosts)) or run.setup_hosts
    if live.queued:
        end_follow_up(tx, run, ending, now=now)
    elif ending and _put_back(tx, run, ending, now=now):
        return
    elif ending and wait and not (run.stop_requested or github_writes.of_run(tx, run.id)):
        postponing.postpone(tx, run, wait, now=now, zone=zone, seconds_left=live.seconds_left)
    else:
        ending, found = ending or github_writes.failure_of(tx, run.id), answer_fields(live)
        if (
            conclude(tx, run, ending, now=now, zone=zone, quiet=live.nothing_to_report, **found)
            and ending is None
        ):
            advance_mark(tx, run, live.tip)


def _unless_checked(run: Run) -> list[RunWarning]:
    """A completed run keeps its status, so only a warning can say that its change no longer passes."""
    passed = run.checked or run.check_result is CheckResult.PASSED
    if passed or run.status is not Status.COMPLETED or not run.definition.check_command:
        return []
    verdict = "fails the check" if run.check_result else "has not been checked"
    fix = "Have it mended, or discard it." if run.check_result else "Use Check Again."
    message = f"As it is now, the change {verdict}. {fix}"
    return [RunWarning(WarningKind.UNCHECKED_FOLLOW_UP, message)]


def _put_back(tx: Session, run: Run, ending: RunEnded, *, now: datetime) -> bool:
    """A restart that comes before the run has started anything does not cost it its slot."""
    unbegun = run.host == LOCAL_HOST and run.process_mark is None and not run.stop_requested
    if not (unbegun and ending.reason is Reason.INTERRUPTED):
        return False
    approvals.withdraw(tx, run.id)
    return runs.move(tx, run.id, Status.PENDING, now=now, executor=None, started_at=None, warnings=None)


def _quiet_summary(answer: str) -> str:
    if answer.lower().startswith("nothing to report"):
        return _summary(answer)
    return _summary(f"Nothing to report\n{answer}") if answer.strip() else "Nothing to report."


def _summary(answer: str) -> str:
    """The start of a Markdown answer as one plain line."""
    lines = (line.lstrip("#>-* ") for line in answer[: 8 * SUMMARY_CHARACTERS].splitlines())
    prose = " · ".join(line for line in lines if line and not line.startswith(("```", "|")))
    return shorten(prose.replace("**", "").replace("`", ""), SUMMARY_CHARACTERS)
