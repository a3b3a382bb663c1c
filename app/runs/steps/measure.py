"""Gives the agent one attempt at a measure, and keeps it only for a gain that breaks nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median

from app.core.evidence import measures
from app.core.evidence.measures import LINT, Attempt, Measured, in_figures
from app.core.runs.statuses import Reason, RunFailed, TurnCause
from app.core.runs.warnings import WarningKind, listed
from app.core.text.formatting import shorten
from app.runs import settling
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.steps import agent, other_changes, second_opinion
from app.runs.steps.attempts import Attempts
from app.runs.steps.gate import nothing_new

UNCHANGED = "It changes nothing."
RULES = """Make one edit, and say what it is in your answer's first line. Dawnrun undoes it unless the \
number improves and no test breaks, and also if it edits the measure's script or settings, or adds a \
suppression. Your files hold the attempts that were kept, so do not commit, stash or revert. If you have no \
idea left, call `cannot_fix`."""


class Unreadable(RunFailed):
    def __init__(self, cause: str) -> None:
        super().__init__(Reason.CHECK_FAILED, f"No number could be read. {cause}")


def take_attempt(turn: LiveTurn, directory: WorkingDirectory, context: str) -> None:
    attempts, is_last = Attempts(turn, directory), True
    measured = (not turn.is_fresh and turn.run.measured) or _measure_base(turn, attempts)
    # A turn with no agent follows one that the time limit or a budget has ended.
    if turn.row.cause.has_agent:
        number, turn.outcome.answer = len(measured.attempts) + 1, None
        turn.environment["DAWNRUN_ATTEMPT"] = str(number)
        session = agent.take_turn(turn, directory, f"{context}\n\n{_briefing(turn, measured)}".strip())
        measured = _judge(turn, attempts, measured)
        is_idle = [each.verdict for each in measured.attempts[-2:]] == [UNCHANGED] * 2
        is_done = number >= turn.definition.attempts or _is_spotless(turn, measured)
        is_last = is_idle or is_done or bool(agent.reason_to_give_up(turn))
        if is_last and not measured.has_gain:
            agent.warn_if_kept_from_its_work(turn, directory, session)
    attempts.tracker.end_attempts()
    _answer(turn, measured)
    if not is_last:
        turn.outcome.next_turn = TurnCause.ATTEMPT, ""
        return
    if repeated := other_changes.drop_if_repeated(turn, directory):
        undone = (
            replace(each, kept=False, verdict=repeated) if each.kept else each for each in measured.attempts
        )
        turn.remember(
            measured=replace(measured, attempts=tuple(undone)), measure_after=turn.run.measure_before
        )
    turn.transcript.say("message", turn.outcome.answer or "")
    second_opinion.ask_if_due(turn, directory)


def read_again(turn: LiveTurn, directory: WorkingDirectory) -> None:
    """Weighs a change against its base once either has moved on, and warns if it has lost its gain."""
    if not (turn.run.measured and directory.worktree):
        return
    checker, before = Checker(turn, directory), turn.run.measure_before
    why_not, old, new = _weigh(checker, known=())
    # One that cannot be measured fairly claims no gain.
    turn.remember(measure_before=median(old) if old else before, measure_after=median(new) if new else before)
    lost = f"The change has lost its gain. {why_not} Consider discarding it."
    turn.warn(WarningKind.NO_GAIN, lost if why_not and directory.change_id else None)
    turn.transcript.notice(why_not or f"The measure now goes from {in_figures(*old)} to {in_figures(*new)}.")
    outcome = settling.Outcome(answer=_in_words(turn, turn.run.measured))
    turn.write(lambda tx, run: settling.store_answer(run, outcome))


def keep_what_was_won(turn: LiveTurn) -> None:
    """After an early end. A limit is the natural end of a run of attempts, and so no failure."""
    ending, measured = turn.outcome.ending, turn.run.measured
    if not (ending and turn.run.is_active and measured and measured.attempts):
        return
    _answer(turn, measured)
    is_limit = type(ending) is RunFailed and ending.reason in (Reason.TIMED_OUT, Reason.OVER_BUDGET)
    if is_limit and turn.row.cause not in (TurnCause.CHECK, TurnCause.REVIEW):
        turn.transcript.notice(f"No more attempts are made. {ending}")
        turn.outcome.next_turn = TurnCause.CHECK, ""


def _measure_base(turn: LiveTurn, attempts: Attempts) -> Measured:
    readings = tuple(_read(attempts.checker) for _ in range(measures.STEADY_READINGS))
    measured, number = Measured(attempts.checker.worktree.base_commit, readings), median(readings)
    turn.remember(measured=measured, measure_before=number, measure_after=number)
    if _is_spotless(turn, measured):
        raise nothing_new(turn, "The lint command has no complaints.")
    attempts.check_base()
    return measured


def _is_spotless(turn: LiveTurn, measured: Measured) -> bool:
    return turn.definition.measure_command == LINT and not any(measured.readings)


def _judge(turn: LiveTurn, attempts: Attempts, measured: Measured) -> Measured:
    """Keeps the attempt if it has earned that, and records how it went."""
    summary = shorten(turn.transcript.clean(turn.outcome.answer or "").strip().partition("\n")[0], 72)
    tracker = attempts.tracker
    why_not, old, new = _weigh(attempts.checker, measured.readings)
    if not why_not and (broken := attempts.keep_unless_broken()):
        why_not = f"It breaks {listed(broken)}. {shorten(next(iter(broken.values())), 500)}"
    verdict = why_not or f"From {in_figures(*old)} to {in_figures(*new)}."
    attempt = Attempt(summary, not why_not, verdict)
    is_first_gain = attempt.kept and not measured.has_gain
    measured = replace(measured, attempts=(*measured.attempts, attempt))
    if attempt.kept:
        measured = replace(measured, readings=tuple(new))
        turn.folder.kept_attempt(len(measured.attempts)).write_bytes(tracker.patch())
    turn.remember(
        measured=measured,
        # With noise, only readings that were taken in turn can be compared.
        measure_before=median(old) if is_first_gain else turn.run.measure_before,
        measure_after=median(measured.readings),
    )
    turn.transcript.notice(f"The attempt is {'kept' if attempt.kept else 'undone'}. {verdict}")
    return measured


def _weigh(checker: Checker, known: Sequence[float]) -> tuple[str | None, list[float], list[float]]:
    """Returns why the files are no gain on those last kept, if so, with the old and the new readings."""
    tracker, definition = checker.worktree.tracker, checker.turn.definition
    if tracker.state.change == tracker.state.kept:
        return UNCHANGED, [], []
    command = definition.lint_command if definition.measure_command == LINT else definition.measure_command
    base, changed = checker.folders()
    if unfair := measures.why_unfair(
        tracker.changed_files(), command=command or "", base=base, changed=changed
    ):
        return unfair, [], []
    read_old, read_new = partial(_read_kept, checker), partial(_read_attempt, checker)
    try:
        known = known or [read_old() for _ in range(measures.STEADY_READINGS)]
        is_gain, old, new = measures.weigh(
            known, read_old, read_new, lower=definition.measure_goal == "lower"
        )
    except Unreadable as unreadable:
        return str(unreadable), [], []
    return None if is_gain else f"{in_figures(*new)} is no clear gain on {in_figures(*old)}.", old, new


def _read_attempt(checker: Checker) -> float:
    step = setup.again_if_stale(checker.turn, checker.directory)
    if step and not step.passed:
        raise Unreadable(step.in_words())
    return _read(checker)


def _read_kept(checker: Checker) -> float:
    state = checker.worktree.tracker.state
    with checker.as_in(state.kept or state.base) as failed_setup:
        if not failed_setup:
            return _read(checker)
    raise Unreadable("Setup failed on the files as they were before.")


def _read(checker: Checker) -> float:
    measure, total = checker.turn.definition.measure_command or "", 0.0
    for command in checker.lint_commands if measure == LINT else [measure]:
        with checker.directory.leaving_no_trace():
            step = checker.step("measure", command, {})
        if (number := measures.complaints_in(step) if measure == LINT else measures.number_in(step)) is None:
            raise Unreadable(f"{step.in_words()} It must pass, and print only the number on its last line.")
        total += number
    return total


def _briefing(turn: LiveTurn, measured: Measured) -> str:
    definition = turn.definition
    measure = f"the last line of `{definition.measure_command}`"
    if definition.measure_command == LINT:
        measure = f"the count of the complaints of `{definition.lint_command}`"
    facts = (
        f"From Dawnrun: this is attempt {len(measured.attempts) + 1} of {definition.attempts}. The measure "
        f"is {measure}, now {in_figures(*measured.readings)}, and {definition.measure_goal} is better."
    )
    return "\n".join([f"{facts} {RULES}", *measured.in_lines()])


def _answer(turn: LiveTurn, measured: Measured) -> None:
    turn.outcome.answer, turn.outcome.is_quiet = _in_words(turn, measured), not measured.has_gain


def _in_words(turn: LiveTurn, measured: Measured) -> str:
    before, after = (in_figures(each or 0) for each in (turn.run.measure_before, turn.run.measure_after))
    title = f"{turn.definition.name}: from {before} to {after}" if measured.has_gain else "Nothing to report."
    return "\n\n".join([title, *measured.in_lines()])
