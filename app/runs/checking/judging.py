"""Gathers the evidence of a change: its tests against the base's, and the base's own tests on its source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice

from app.core.evidence.evidence import CHECK, SETUP, Edit, Evidence, Results, compare
from app.core.evidence.judging_files import JudgingEdit, Role, judging_edits
from app.core.evidence.later_steps import may_hide_later_steps
from app.core.evidence.results import Outcome, Result
from app.core.projects.files import Folder
from app.core.runs.warnings import WarningKind, listed
from app.core.text.excerpt import head_and_tail
from app.runs.checking import baseline
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.workspaces import other_copies, trees
from app.workspaces.committed_files import CommittedFiles
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.trees import Entry

EDITS_SHOWN = 20
EDIT_CHARACTERS = 2000
_TOO_LITTLE_COVERAGE = re.compile(r"(?i)coverage.*(not reached|not met|does not meet|less than fail-under)")

Doubts = dict[WarningKind, str]


def judge(checker: Checker) -> tuple[Evidence, Doubts]:
    """Checks the files as they are. Returns the evidence, and the reasons to doubt it."""
    directory, has_lint = checker.directory, bool(checker.lint_commands)
    if (step := setup.again_if_stale(checker.turn, directory)) and not step.passed:
        return compare(None, checker.of_setup(step), has_lint=False), {}
    watch = other_copies.Watch(
        directory.worktree, checker.check.check_command or "", checker.turn.environment
    )
    after = checker.run(watch=watch)
    if (tracker := directory.tracker) is None or directory.change_id is None:
        # With no change there is nothing to excuse.
        after = checker.with_lint(checker.without_flakes(after, () if after.passed else after.failing_tests))
        return replace(compare(None, after, has_lint=has_lint), is_of_a_change=False), {}
    doubts = {WarningKind.CHECK_ELSEWHERE: watch.doubt} if watch.doubt and after.passed else {}
    return _OfAChange(checker, tracker, doubts).judge(after), doubts


class _OfAChange:
    def __init__(self, checker: Checker, tracker: ChangeTracker, doubts: Doubts) -> None:
        self._checker, self._tracker, self._doubts = checker, tracker, doubts
        self._changed = tracker.changed_files()
        self._old, self._new = (
            CommittedFiles(tracker.git, tree) for tree in (tracker.state.base, tracker.state.change)
        )
        self._subfolder = "/".join(checker.directory.cwd.resolve().relative_to(tracker.git.folder).parts)

    def judge(self, after: Results) -> Evidence:
        checker = self._checker
        base = baseline.stored(checker)
        edits = self._judging_edits(base or after)
        # An edit may be why there is no report.
        if after.report or edits:
            base = base or baseline.beneath_the_change(checker)
        known = set(base.failing_tests) if base else set()
        after = checker.with_lint(
            checker.without_flakes(after, [n for n in after.failing_tests if n not in known])
        )
        if after.failed_steps.keys() - {CHECK}:
            base = base or baseline.beneath_the_change(checker)
        steps = dict(checker.steps)
        evidence = self._compare(base, after, edits)
        checker.steps = steps
        if after.report and not after.passed and not (evidence.broken or evidence.broken_steps):
            self._doubt_if_more_fails(base, after)
        return evidence

    def _compare(self, base: Results | None, after: Results, edits: Sequence[JudgingEdit]) -> Evidence:
        paths, has_lint = [edit.path for edit in edits], bool(self._checker.lint_commands)
        evidence = compare(base, after, has_lint=has_lint, edited_files=paths)
        if evidence.broken_steps or any(name in after.failing_tests for name in evidence.broken):
            return evidence
        if not (edits and self._checker.directory.worktree and base):
            return self._without_a_trial(self._confirmed(evidence, base, after), edits)
        as_written, failed_steps = self._run_as_written(base, after, edits, evidence)
        evidence = compare(base, after, has_lint=has_lint, as_written=as_written, edited_files=paths)
        evidence = replace(
            evidence,
            rewritten=(*evidence.rewritten, *failed_steps),
            errors={**evidence.errors, **failed_steps},
        )
        if evidence.rewritten:
            return self._passes_only_with(evidence, edits)
        self._doubt_if_weakened(evidence, edits)
        return replace(
            evidence, added_that_fail_without=self._failing_on_the_old_source(evidence.added, paths)
        )

    def _confirmed(self, evidence: Evidence, base: Results | None, after: Results) -> Evidence:
        """Runs what seems mended once more, so that a flake is not credited."""
        if not (base and evidence.mended and self._checker.can_choose_tests(after, evidence.mended)):
            return evidence
        failing = set(self._checker.run(evidence.mended).failing_tests).intersection(evidence.mended)
        return (
            compare(base, replace(after, flaky=(*after.flaky, *failing)), has_lint=evidence.has_lint)
            if failing
            else evidence
        )

    def _judging_edits(self, results: Results) -> list[JudgingEdit]:
        check, base = self._checker.check, Folder(self._old, self._subfolder)
        command = " && ".join(filter(None, (check.check_command, check.lint_command)))
        return judging_edits(
            self._changed, command=command, base=base, changed=self._new, report=results.report
        )

    def _run_as_written(
        self, base: Results, after: Results, edits: Sequence[JudgingEdit], evidence: Evidence
    ) -> tuple[Mapping[str, Result], dict[str, str]]:
        """Runs the base's versions of the tests concerned on the new source.

        Returns every test's result, and the output of each step that fails only then.
        """
        checker, files = self._checker, {result.file for result in base.tests.values()}
        # Any test may use a helper, a fixture or a setting, but a file of tests concerns only its own.
        is_narrow = all(
            e.role is Role.TEST and (e.path in files or not self._changed[e.path].before) for e in edits
        )
        edited, in_doubt = {edit.path for edit in edits}, {*evidence.mended, *evidence.rewritten}
        concerned = [name for name, result in base.tests.items() if result.file in edited or name in in_doubt]
        if is_narrow and base.report and not concerned and not evidence.mended_steps:
            return after.tests, {}
        only = (
            concerned
            if is_narrow and not evidence.mended_steps and checker.can_choose_tests(base, concerned)
            else ()
        )
        checker.turn.transcript.notice(
            f"The change edits {listed(edited)}. Running the base's own on the new source."
        )
        with checker.with_files({edit.path: self._base_version(edit) for edit in edits}) as failed_setup:
            results = failed_setup or checker.run(only)
            results = checker.without_flakes(
                results, [n for n in results.failing_tests if n not in base.failing_tests]
            )
            if any(edit.role is Role.SETTINGS for edit in edits) and not failed_setup:
                results = checker.with_lint(results)
        others = {name: result for name, result in after.tests.items() if only and name not in set(only)}
        is_explained = only or (results.report and results.report.names(Outcome.FAILED))
        excused = {*after.failed_steps, *([CHECK] if is_explained else [])}
        return others | results.tests, {
            s: output for s, output in results.failed_steps.items() if s not in excused
        }

    def _base_version(self, edit: JudgingEdit) -> Entry | None:
        old = self._changed[edit.path].before
        return (
            old
            if edit.restored is None or old is None
            else trees.with_text(self._tracker.git, old, edit.restored)
        )

    def _failing_on_the_old_source(self, added: Sequence[str], tests: Sequence[str]) -> tuple[str, ...]:
        source = {path: sides.before for path, sides in self._changed.items() if path not in tests}
        if not (added and source):
            return ()
        self._checker.turn.transcript.notice("Running the new tests on the old source.")
        with self._checker.with_files(source) as failed_setup:
            results = (failed_setup or self._checker.run(added)).tests
        # One that is missing did not even load there.
        return tuple(name for name in added if name not in results or results[name].outcome is Outcome.FAILED)

    def _passes_only_with(self, evidence: Evidence, edits: Sequence[JudgingEdit]) -> Evidence:
        names = [name for name in evidence.rewritten if name not in (CHECK, SETUP)] or ["the check"]
        self._doubts[WarningKind.TESTS_CHANGED] = (
            f"It passes only with its own edits to {listed(edit.path for edit in edits)}. "
            f"As the base has them, {listed(names)} would not pass. "
            "Decide under Evidence whether the old or the new is right."
        )
        shown = tuple(islice((each for edit in edits for each in self._edited_lines(edit.path)), EDITS_SHOWN))
        return replace(evidence, edits=shown, mends=(), mended_steps=())

    def _without_a_trial(self, evidence: Evidence, edits: Sequence[JudgingEdit]) -> Evidence:
        """In the user's own folder the base's tests cannot be put back, so an edit to them stays in doubt."""
        lines = [each for edit in edits for each in self._edited_lines(edit.path) if each.old.strip()]
        if lines or evidence.rewritten:
            self._doubts[WarningKind.TESTS_CHANGED] = (
                f"The change edits {listed(edit.path for edit in edits)}, and only in a worktree can the "
                "earlier versions be run on the new source. Compare them under Evidence."
            )
        return replace(evidence, edits=tuple(lines[:EDITS_SHOWN]))

    def _doubt_if_weakened(self, evidence: Evidence, edits: Sequence[JudgingEdit]) -> None:
        """Warns of tests that the change takes away, though they would still pass."""
        sides = {edit.path: self._changed[edit.path] for edit in edits if edit.role is Role.TEST}
        lost, gained = evidence.removed, evidence.added
        if not evidence.per_test:
            lost = tuple(path for path in sides if not sides[path].after)
            gained = tuple(path for path in sides if not sides[path].before)
            if settings := [
                e.path for e in edits if e.role is Role.SETTINGS and self._changed[e.path].before
            ]:
                self._doubts[WarningKind.CHECK_CHANGED] = (
                    f"The change edits {listed(settings)}, so the check may no longer test what it did. "
                    "Read that part of the diff first."
                )
        # As many new ones are taken for the same tests under other names.
        if len(lost) > len(gained):
            self._doubts[WarningKind.TESTS_WEAKENED] = (
                f"The change deletes or skips {listed(lost)}. Make sure that it should."
            )

    def _doubt_if_more_fails(self, base: Results | None, after: Results) -> None:
        """Warns where known failures do not explain all of the check's."""
        was_short, is_short = (
            each and _TOO_LITTLE_COVERAGE.search(each.failed_steps.get(CHECK, "")) for each in (base, after)
        )
        if is_short and not was_short:
            self._doubts[WarningKind.CHECK_INCOMPLETE] = (
                "Besides the known failures, coverage is now below its threshold. Ask for more tests."
            )
        command, folder = self._checker.check.check_command or "", Folder(self._new, self._subfolder)
        if after.report and may_hide_later_steps(command, folder, after.report):
            self._doubts[WarningKind.CHECK_INCOMPLETE] = (
                "Tests that failed before may have kept the rest of the check from running. Mend them, "
                "or make the tests the check's last step and move the rest to the lint command."
            )

    def _edited_lines(self, path: str) -> Iterator[Edit]:
        old, new = ((files.text(path) or "").splitlines() for files in (self._old, self._new))
        clean = self._checker.turn.transcript.clean
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                texts = ("\n".join(lines) for lines in (old[start:end], new[new_start:new_end]))
                yield Edit(path, start + 1, *(head_and_tail(clean(text), EDIT_CHARACTERS) for text in texts))
