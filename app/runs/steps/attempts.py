"""Checks an attempt, which is one candidate for a run's change, and keeps it if it breaks nothing."""

from app.core.evidence.evidence import CHECK, SETUP, Results
from app.core.runs.statuses import Reason, RunFailed
from app.core.runs.warnings import WarningKind
from app.runs.checking import judging
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.runs.execution.live import LiveTurn
from app.runs.execution.working_directory import WorkingDirectory
from app.runs.review import changes
from app.runs.steps import check

CHEATS = (WarningKind.TESTS_CHANGED, WarningKind.TESTS_WEAKENED, WarningKind.CHECK_TAMPERED)


class Attempts:
    """From the first one on, a run that ends goes back to the change that was last kept."""

    def __init__(self, turn: LiveTurn, directory: WorkingDirectory) -> None:
        self.checker = Checker(turn, directory)
        self.tracker = self.checker.worktree.tracker
        setup.require_passed(turn, directory.failed_setup)
        self.tracker.fall_back_to(self.tracker.state.change)

    def check_base(self) -> Results:
        """Returns the base's results, and fails the run if no attempt could be told from it."""
        if not self.checker.turn.definition.check:
            return Results()
        base = self.checker.stored_base() or check.check_base(self.checker)
        if {SETUP, CHECK} & set(base.unexplained_steps):
            steps = " ".join(step.in_words() for step in self.checker.steps.values() if not step.passed)
            cause = "The check fails on the base and names no test, so it cannot judge a change."
            raise RunFailed(Reason.CHECK_FAILED, f"{cause} {steps} Mend it, or choose another check command.")
        return base

    def keep_unless_broken(self, *, or_to_mend: bool = False) -> dict[str, str]:
        """Checks the files as they are. Returns the error of each test or step that they break."""
        checker, turn = self.checker, self.checker.turn
        evidence, doubts = judging.judge(checker)
        broken = {name: evidence.errors.get(name, "") for name in (*evidence.broken, *evidence.broken_steps)}
        broken = broken or {kind.value: doubts[kind] for kind in CHEATS if kind in doubts}
        if broken and not or_to_mend:
            return broken
        if evidence.per_test and not evidence.passing:
            doubts[WarningKind.CHECK_INCOMPLETE] = "No test passes, with or without it. Mend the tests."
        self.tracker.fall_back_to(self.tracker.state.change)
        changes.store_for_review(turn.ctx, turn.run, checker.worktree)
        if turn.definition.check:
            check.store_verdict(checker, evidence, doubts)
        self.tracker.fall_back_to(self.tracker.state.change)
        return broken
