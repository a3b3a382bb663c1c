"""Checks the base before the agent and the change after it. That decides the status, not the agent."""

from sqlmodel import Session

from app.core.evidence.evidence import CHECK, Evidence, Results, key_of, of_base
from app.core.runs.statuses import CheckResult, Reason, RunFailed, TurnCause
from app.core.runs.warnings import Effect, RunWarning, WarningKind, listed, replacing
from app.core.text.formatting import head_and_tail
from app.runs.checking import failures, judging
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import changes
from app.runs.steps import other_changes
from app.runs.steps.gate import nothing_new
from app.store import github, turns
from app.store.changes import outline
from app.store.tables import Run, RunEvidence

KEPT_CHARACTERS = 32_000


def before_agent(turn: LiveTurn, directory: WorkingDirectory) -> str:
    """Checks the base, if the automation asks for that. Returns what to tell the agent of it."""
    check = turn.definition.check
    if not (check and turn.definition.checks_first):
        setup.require_passed(turn, directory.failed_setup)
        return ""
    checker = Checker(turn, directory)
    base = (not turn.is_fresh and checker.stored_base()) or check_base(checker)
    failures.resolve_passing(turn, base)
    failures.report_flakes(turn, base.flaky)
    other_changes.retire_needless(turn, base)
    mending = other_changes.mending(turn, base)
    known = (failures.known_keys(turn) | mending.keys()) - {each.key for each in failures.being_fixed(turn)}
    to_mend = {failures.name_of(key): error for key, error in base.failures.items() if key not in known}
    if not to_mend and (check.only_if_check_fails or (mending and _is_a_fix(turn))):
        outcome = "Its failures are findings already" if base.failures else "There is nothing to fix"
        if mending:
            outcome = f"A fix is ready in {listed(f'run {each}' for each in sorted(set(mending.values())))}"
        raise nothing_new(turn, f"{turn.run.evidence} {outcome}.")
    other_changes.require_room(turn)
    the_check = f"The check `{checker.whole_command}`"
    if not to_mend:
        return f"{the_check} runs after your work, which must break nothing. {turn.run.evidence}"
    left = [failures.name_of(key) for key in base.failures if key in known]
    leave = f" Leave these, which are known: {listed(left)}." if left else ""
    return f"{the_check} fails before your work.{leave} {failures.for_agent(checker, to_mend)}"


def try_on_base(turn: LiveTurn, directory: WorkingDirectory) -> None:
    setup.require_passed(turn, directory.failed_setup)
    if turn.definition.check:
        base = check_base(checker := Checker(turn, directory))
        if CHECK in base.unexplained_steps:
            raise RunFailed(
                Reason.CHECK_FAILED, f"The check runs, and fails. {checker.steps[CHECK].in_words()}"
            )
        if failing := listed(f"`{failures.name_of(key)}`" for key in base.failures):
            message = f"Failing today: {failing}. A known failure does not count against a change."
            raise RunFailed(Reason.CHECK_FAILED, message)


def after_agent(
    turn: LiveTurn, directory: WorkingDirectory, *, has_edited: bool, gave_up: str | None
) -> None:
    """Checks the agent's work. A failure asks for a repair, unless the agent has given up or done nothing."""
    if not (check := turn.definition.check):
        return
    checker = Checker(turn, directory)
    base = checker.stored_base() if check.only_if_check_fails and turn.run.is_active else None
    if base and directory.tracker and not directory.change_id and (gave_up or base.failing_tests):
        failures.report(turn, base, _unmended(turn, base), gave_up or "The agent changed nothing.")
        turn.remember(check_result=CheckResult.FAILED)
        return
    evidence = check_change(checker)
    has_passed = turn.run.check_result is CheckResult.PASSED
    if base and (has_passed or gave_up or not directory.change_id):
        left = _unmended(turn, base) - (set(evidence.mends) if has_passed else set())
        failures.report(
            turn, base, () if evidence.rewritten else left, gave_up or "The agent left this as it was."
        )
    if has_passed:
        _warn_if_flaky(turn, directory, checker)
        return
    repairs = turn.read(lambda tx: turns.since_last_asked(tx, turn.run.id)).count(TurnCause.REPAIR)
    if repairs < check.repair_turns and has_edited and not gave_up:
        turn.outcome.next_turn = TurnCause.REPAIR, failures.repair_prompt(checker, evidence)
    raise failures.failure(checker, evidence)


def require_passing(turn: LiveTurn, directory: WorkingDirectory) -> None:
    if turn.definition.check:
        evidence = check_change(checker := Checker(turn, directory))
        if turn.run.check_result is not CheckResult.PASSED:
            raise failures.failure(checker, evidence)


def check_change(checker: Checker) -> Evidence:
    """Stores the change, checks it, and stores the evidence and the verdict beside it."""
    turn, directory = checker.turn, checker.directory
    if directory.worktree:
        changes.store_for_review(turn.ctx, turn.run, directory.worktree)
    evidence = store_verdict(checker, *judging.judge(checker))
    if evidence.per_test:
        # The last command may have failed by design, so the session does not end on it.
        turn.transcript.notice(evidence.in_a_sentence())
    return evidence


def passes(checker: Checker, evidence: Evidence) -> bool:
    """Returns whether a change breaks nothing and, if it is a fix, mends some of what it is for."""
    wanted = set() if evidence.rewritten or not evidence.is_of_a_change else _to_mend(checker)
    mends_nothing = wanted and wanted.isdisjoint(evidence.mends)
    return not (evidence.broken or evidence.broken_steps or mends_nothing)


def store_verdict(checker: Checker, evidence: Evidence, doubts: judging.Doubts) -> Evidence:
    turn, has_passed, base = checker.turn, passes(checker, evidence), checker.stored_base()
    failures.report_flakes(turn, evidence.flaky)
    warnings = [RunWarning(kind, turn.transcript.clean(text)) for kind, text in doubts.items() if has_passed]
    mends = _to_mend(checker) or (set(base.failures) if base and _is_a_fix(turn) else set())
    if has_passed:
        mends -= {key_of("test", name) for name in evidence.still_failing}
        mends -= {key_of("lint", step) for step in evidence.still_failing_steps}

    def store(tx: Session, run: Run) -> Run:
        if (change := outline(tx, run.id)) and mends:
            change.mends = tuple(sorted(mends))
        run.warnings = replacing(run.warnings, WarningKind.having(Effect.OF_THE_CHECK), warnings)
        run.check_result = CheckResult.PASSED if has_passed else CheckResult.FAILED
        run.checked = changes.is_checked(run, change)
        return _store_evidence(tx, run, checker, evidence)

    turn.run = turn.write(store)
    return evidence


def check_base(checker: Checker) -> Results:
    turn, failed_setup = checker.turn, checker.directory.failed_setup
    if failed_setup and not checker.blames_the_source(failed_setup):
        setup.require_passed(turn, failed_setup)
    base = checker.run_as_base(checker.of_setup(failed_setup))

    def store(tx: Session, run: Run) -> Run:
        run.check_before = CheckResult.FAILED if base.failures else CheckResult.PASSED
        return _store_evidence(tx, run, checker, of_base(base, has_lint=bool(checker.lint_commands)))

    turn.run = turn.write(store)
    if unusable := next((step for step in checker.steps.values() if step.could_not_run), None):
        turn.remember(check_result=CheckResult.FAILED)
        fix = (
            "Raise that limit."
            if unusable.timed_out_after
            else "Have the setup command install what it needs."
        )
        cause = f"The check cannot run, so the agent was not started. {unusable.in_words()}"
        raise RunFailed(Reason.CHECK_FAILED, f"{cause} {fix}")
    return base


def _store_evidence(tx: Session, run: Run, checker: Checker, evidence: Evidence) -> Run:
    tx.merge(RunEvidence(run_id=run.id, evidence=checker.turn.transcript.without_secrets(evidence)))
    # Under "Check passed", the output of a linter that failed before would read as the tests'.
    known = evidence.still_failing_steps if evidence.is_of_a_change else ()
    shown = [s for name, s in checker.steps.items() if name == CHECK or not (s.passed or name in known)]
    run.check_output = head_and_tail("\n".join(step.output for step in shown), KEPT_CHARACTERS)
    run.evidence = evidence.in_a_sentence()
    return run


def _is_a_fix(turn: LiveTurn) -> bool:
    """Returns whether the run is there to make the check pass, and so is needless once it does."""
    event = turn.read(lambda tx: github.event_of(tx, turn.run.id))
    return turn.definition.only_if_check_fails or bool(event and event.workflow)


def _to_mend(checker: Checker) -> set[str]:
    """Returns the base's failures of which the change must mend one."""
    turn, base = checker.turn, checker.stored_base()
    if base is None:
        return set()
    change = None if turn.run.is_active else turn.read(lambda tx: outline(tx, turn.run.id))
    if wanted := {each.key for each in failures.being_fixed(turn)} or (change and change.mends):
        return base.failures.keys() & set(wanted)
    return _unmended(turn, base) if checker.check.only_if_check_fails else set()


def _unmended(turn: LiveTurn, base: Results) -> set[str]:
    return base.failures.keys() - other_changes.mending(turn, base).keys()


def _warn_if_flaky(turn: LiveTurn, directory: WorkingDirectory, checker: Checker) -> None:
    base = checker.stored_base()
    is_flaky = (
        base and directory.worktree and not directory.change_id and (base.failures or CHECK in base.flaky)
    )
    message = "The check failed and then passed with no change, so a test may be flaky. Read both outputs."
    turn.warn(WarningKind.FLAKY_CHECK, message if is_flaky else None)
