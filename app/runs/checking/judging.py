"""Gathers the evidence of a change: its tests against the base's, and the base's own tests on its source."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

from app.core.evidence.evidence import CHECK, SETUP, Edit, Evidence, Results, compare, words_of
from app.core.evidence.judging_files import (
    JudgingEdit,
    is_documentation,
    judging_edits,
    may_affect_other_tests,
    only_adds_tests,
    tampering,
)
from app.core.evidence.later_steps import may_hide_later_steps
from app.core.evidence.results import Result
from app.core.projects.files import plain
from app.core.runs.warnings import WarningKind, listed
from app.core.text.formatting import head_and_tail
from app.runs.checking import failures
from app.runs.checking.checker import Checker
from app.runs.execution import setup
from app.workspaces import trees
from app.workspaces.other_copies import OtherCopyWatch
from app.workspaces.tracking.tracker import ChangeTracker
from app.workspaces.trees import Entry

EDITS_SHOWN = 20
EDIT_CHARACTERS = 2000
_LOW_COVERAGE = re.compile(r"(?i)coverage.*(not reached|not met|does not meet|less than fail-under)")

Doubts = dict[WarningKind, str]


def judge(checker: Checker) -> tuple[Evidence, Doubts]:
    """Checks the files as they are. Returns the evidence, and the reasons to doubt it."""
    directory, has_lint = checker.directory, bool(checker.lint_commands)
    if failed_setup := checker.of_setup(setup.again_if_stale(checker.turn, directory)):
        return compare(None, failed_setup, has_lint=False), {}
    watch = OtherCopyWatch(directory.worktree, checker.check.check_command or "", checker.turn.environment)
    if directory.change_id:
        checker.turn.transcript.notice("Checking the change.")
    after = checker.run(watch=watch)
    if (tracker := directory.tracker) is None or directory.change_id is None:
        # With no change there is nothing to excuse.
        after = checker.with_lint(checker.without_flakes(after, () if after.passed else after.failing_tests))
        return replace(compare(None, after, has_lint=has_lint), is_of_a_change=False), {}
    doubts = {WarningKind.CHECK_ELSEWHERE: watch.doubt} if watch.doubt and after.passed else {}
    return _Comparison(checker, tracker, doubts).judge(after), doubts


class _Comparison:
    """Compares one change with its base, and adds to `doubts`."""

    def __init__(self, checker: Checker, tracker: ChangeTracker, doubts: Doubts) -> None:
        self._checker, self._git, self._doubts = checker, tracker.git, doubts
        self._changed, self._edits = tracker.changed_files(), list[JudgingEdit]()
        self._old, self._new = checker.folders()

    def judge(self, after: Results) -> Evidence:
        checker, base = self._checker, self._checker.stored_base()
        reported = {r.file for each in (base, after) if each for r in each.tests.values() if r.file}
        self._edits = judging_edits(self._changed, checker.whole_command, self._old, self._new, reported)
        if added := tampering(self._changed, self._old, self._new):
            self._doubts[WarningKind.CHECK_TAMPERED] = (
                f"The change adds {added}, with which code can forge its tests' results. Read that first."
            )
        may_be_excused = not after.passed and all(map(is_documentation, self._changed))
        # An edit may be why there is no report.
        needs_base = after.report or self._edits or may_be_excused
        if not base and needs_base and (base := checker.base()):
            step = setup.again_if_stale(checker.turn, checker.directory)
            if failed_setup := checker.of_setup(step):
                return compare(None, failed_setup, has_lint=False)
        before, edited = base or Results(), {edit.path for edit in self._edits}
        suspects = after.named_like(before, edited).failing_tests.keys() - before.failing_tests.keys()
        after = checker.with_lint(checker.without_flakes(after, suspects)).named_like(before, edited)
        if after.failed_steps.keys() - {CHECK}:
            base = base or checker.base()
        known_keys, has_lint = failures.known_keys(checker.turn), bool(checker.lint_commands)
        with_base = partial(compare, base, has_lint=has_lint, edited_files=edited, known_keys=known_keys)
        if may_be_excused and self._doubt_if_it_failed_alike(before, after):
            with_base = partial(with_base, fails_alike=True)
        evidence = with_base(after)
        if evidence.broken_steps or evidence.broken:
            return evidence
        if after.report and not after.passed:
            self._doubt_if_more_fails(before, after)
        if not (base and edited and checker.directory.worktree):
            if base and evidence.mended:
                checker.turn.transcript.notice("Running what is mended again, in case it passed by chance.")
                flaky = (
                    self._run_again(base, evidence, evidence.mended).failing_tests.keys() & evidence.mended
                )
                evidence = with_base(replace(after, flaky=(*after.flaky, *flaky)))
            return self._doubt_edits_in_place(evidence)
        tests, failed_steps = self._run_as_written(base, after, evidence)
        evidence = with_base(after, as_written=tests)
        if evidence.rewritten or failed_steps:
            return self._passes_only_as_edited(evidence, failed_steps)
        self._doubt_if_weakened(evidence)
        return replace(evidence, added_that_fail_without=self._failing_on_old_source(evidence.added, after))

    def _run_again(self, base: Results, evidence: Evidence, only: Sequence[str]) -> Results:
        """Runs the check again: just these tests, unless they pass only after others have run."""
        checker, known = self._checker, set(evidence.still_failing)
        if only and checker.can_choose_tests(base, only):
            alone = checker.run(only).named_like(base)
            has_all = all(name in alone.tests or not base.tests[name].is_test for name in only)
            if alone.report and has_all and alone.failing_tests.keys() <= known:
                return alone
        whole = checker.run().named_like(base)
        return checker.without_flakes(whole, whole.failing_tests.keys() - known - base.failing_tests.keys())

    def _run_as_written(
        self, base: Results, after: Results, evidence: Evidence
    ) -> tuple[Mapping[str, Result], dict[str, str]]:
        """Runs the base's versions of the tests on the new source.

        Returns every test's result, and the output of each step that fails only then.
        """
        checker, edits = self._checker, self._edits
        has_settings, texts = any(edit.is_setting for edit in edits), map(self._texts, edits)
        # New tests leave the results of the base's as they are, so only the mended ones need confirming.
        only_mended = (
            base.report
            and not (has_settings or evidence.rewritten or {CHECK, SETUP} & {*evidence.mended_steps})
            and all(only_adds_tests(*each) and not may_affect_other_tests(*each) for each in texts)
        )
        others = {name: after.tests[name] for name in base.tests if only_mended and name in after.tests}
        if only_mended and not evidence.mended:
            return others, {}
        checker.turn.transcript.notice(
            f"Running the base's {listed(e.path for e in edits)} on the new source."
        )
        with checker.with_files({edit.path: self._version(edit) for edit in edits}) as failed_setup:
            results = failed_setup or self._run_again(base, evidence, evidence.mended if only_mended else ())
            results = checker.with_lint(results) if has_settings and not failed_setup else results
        steps = () if only_mended else set(results.unexplained_steps) - set(after.unexplained_steps)
        return others | results.tests, {step: results.failed_steps[step] for step in sorted(steps)}

    def _failing_on_old_source(self, added: Sequence[str], after: Results) -> tuple[str, ...]:
        edited = {edit.path for edit in self._edits}
        source = {path: sides.before for path, sides in self._changed.items() if path not in edited}
        # A file that holds both source and tests gets its old source with its new tests.
        mixed = [edit.path for edit in self._edits if edit.restored and not edit.is_setting]
        source |= {e.path: self._version(e) for e in judging_edits(mixed, "", self._new, self._old, mixed)}
        if not (added and source):
            return ()
        self._checker.turn.transcript.notice(
            "Running the new tests on the old source, where they should fail."
        )
        with self._checker.with_files(source) as failed_setup:
            results = failed_setup or self._checker.run(added).named_like(after)
        failing, ran = results.failing_tests, results.tests
        did_not_load = not ran or not all(each.is_test for each in failing.values())
        return tuple(name for name in added if name in failing or (did_not_load and name not in ran))

    def _passes_only_as_edited(self, evidence: Evidence, failed_steps: Mapping[str, str]) -> Evidence:
        rewritten, errors = (*evidence.rewritten, *failed_steps), {**evidence.errors, **failed_steps}
        names = [name for name in rewritten if name not in (CHECK, SETUP)] or ["the check"]
        self._doubts[WarningKind.TESTS_CHANGED] = (
            f"It passes only with its own edits to {listed(e.path for e in self._edits)}. Without them, "
            f"{listed(names)} would not pass. Decide under Evidence whether the old or the new is right."
        )
        shown = self._edited_lines(self._edits)
        return replace(evidence, rewritten=rewritten, errors=errors, edits=shown, mends=(), mended_steps=())

    def _doubt_edits_in_place(self, evidence: Evidence) -> Evidence:
        """Warns of edits in the user's own folder, where the base's tests cannot be put back."""
        texts = {edit: self._texts(edit) for edit in self._edits}
        harmless = {edit for edit, (old, new) in texts.items() if not old or only_adds_tests(old, new)}
        if edits := [edit for edit in texts if evidence.rewritten or edit.is_setting or edit not in harmless]:
            self._doubts[WarningKind.TESTS_CHANGED] = (
                f"The change edits {listed(edit.path for edit in edits)}, and only in a worktree can the "
                "earlier versions be run on the new source. Compare them under Evidence."
            )
        return replace(evidence, edits=self._edited_lines(edits))

    def _doubt_if_weakened(self, evidence: Evidence) -> None:
        """Warns of tests that the change takes away, though they would still pass."""
        lost, gained = evidence.removed, evidence.added
        if not evidence.per_test:
            sides = {edit.path: self._changed[edit.path] for edit in self._edits if not edit.is_setting}
            lost = tuple(path for path in sides if not sides[path].after)
            gained = tuple(path for path in sides if not sides[path].before)
            if settings := [e.path for e in self._edits if e.is_setting and self._changed[e.path].before]:
                self._doubts[WarningKind.CHECK_CHANGED] = (
                    f"The change edits {listed(settings)}, so the check may no longer test what it did. "
                    "Read that part of the diff first."
                )
        # As many new ones are taken for the same tests under other names.
        if len(lost) > len(gained):
            self._doubts[WarningKind.TESTS_WEAKENED] = (
                f"The change deletes or skips {listed(lost)}. Make sure that it should."
            )

    def _doubt_if_it_failed_alike(self, base: Results, after: Results) -> bool:
        """Warns of a check that names no test, and fails in the same words with and without the change."""
        said_before, said_now = (words_of(each.failed_steps.get(CHECK, "")) for each in (base, after))
        if fails_alike := not after.failing_tests and bool(said_now) and said_now == said_before:
            self._doubts[WarningKind.CHECK_INCOMPLETE] = (
                "The change edits only documentation, and the check fails just as it does on the base. "
                "Read the change yourself, or mend the check."
            )
        return fails_alike

    def _doubt_if_more_fails(self, base: Results, after: Results) -> None:
        """Warns where known failures do not explain all of the check's."""
        was_low, is_low = (_LOW_COVERAGE.search(each.failed_steps.get(CHECK, "")) for each in (base, after))
        if may_hide_later_steps(self._checker.check.check_command or "", self._new, after.report):
            self._doubts[WarningKind.CHECK_INCOMPLETE] = (
                "Tests that failed before may have kept the rest of the check from running. Mend them, "
                "or make the tests the check's last step and move the rest to the lint command."
            )
        elif is_low and not was_low:
            self._doubts[WarningKind.CHECK_INCOMPLETE] = (
                "Besides the known failures, coverage is now below its threshold. Ask for more tests."
            )

    def _version(self, edit: JudgingEdit) -> Entry | None:
        old, new = self._changed[edit.path]
        entry = old or new
        return (
            trees.with_text(self._git, entry, edit.restored) if entry and edit.restored is not None else old
        )

    def _texts(self, edit: JudgingEdit) -> tuple[str, str]:
        return plain(self._old.files.text(edit.path)), plain(self._new.files.text(edit.path))

    def _edited_lines(self, edits: Sequence[JudgingEdit]) -> tuple[Edit, ...]:
        found: list[Edit] = []
        for edit in edits[:EDITS_SHOWN]:
            old, new = (self._checker.turn.transcript.clean(text).splitlines() for text in self._texts(edit))
            for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
                sides = (old[start:end], new[new_start:new_end])
                texts = (head_and_tail("\n".join(lines), EDIT_CHARACTERS) for lines in sides)
                found += [Edit(edit.path, start + 1, *texts)] if kind != "equal" else []
        return tuple(found[:EDITS_SHOWN])
