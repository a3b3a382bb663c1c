"""Works out the warnings that follow from a change: a weaker check, fewer tests, and files that it lacks."""

from collections.abc import Iterator
from pathlib import Path

from app.core.definition import Definition
from app.core.limits import MIB, PATCH_BYTES
from app.core.projects.changed_file import ChangedFile
from app.core.projects.weakened_checks import changes_to_check, is_relevant
from app.core.projects.weakened_tests import changes_to_tests
from app.core.runs.warnings import RunWarning, WarningKind, listed
from app.core.text.formatting import storable
from app.core.text.secrets import Mask
from app.workspaces.committed_files import CommittedFiles
from app.workspaces.tracking.scanning import Omission
from app.workspaces.tracking.tracker import ChangeTracker

WHY_OMITTED = {
    Omission.IGNORED: ("which git ignores", "If the change needs them, un-ignore them and run it again."),
    Omission.TOO_LARGE: (
        f"which would take the patch past {PATCH_BYTES // MIB} MiB",
        "Copy those that you need.",
    ),
    Omission.HOLDS_SECRET: ("where a secret's value was found", "Have the agent read it from the variable."),
    Omission.UNREADABLE: ("which cannot be read", "Change their permissions to see them."),
    Omission.IN_SUBMODULE: ("which are inside a submodule", "Commit them in the submodule's own repository."),
}


def warnings_about(
    tracker: ChangeTracker, definition: Definition, *, subfolder: Path, kept_in: Path
) -> Iterator[RunWarning]:
    state, command = tracker.state, definition.check_command
    base, result = CommittedFiles(tracker.git, state.base), CommittedFiles(tracker.git, state.change)
    folder = "/".join(subfolder.parts)
    changed = [
        ChangedFile(path, None, base.text(path), result.text(path))
        for path in tracker.changed_files()
        if is_relevant(path, check_command=command, subfolder=folder, base=base)
    ]
    if edits := changes_to_check(changed, check_command=command, subfolder=folder, base=base):
        fix = "The check may no longer test what it did, so read that part of the diff first."
        yield RunWarning(WarningKind.CHECK_CHANGED, f"The change {listed(edits, joiner='; ')}. {fix}")
    if edits := changes_to_tests(changed):
        fix = "Make sure that it should."
        yield RunWarning(WarningKind.TESTS_WEAKENED, f"The change {listed(edits, joiner='; ')}. {fix}")
    omitted = tracker.omitted_work()
    for omission, (why, fix) in WHY_OMITTED.items():
        if names := sorted(name for name in omitted if omitted[name] is omission):
            message = f"The change lacks {listed(names)}, {why}. They are in {kept_in}. {fix}"
            yield RunWarning(
                WarningKind.FILES_LEFT_OUT, storable(Mask(tracker.secret_values()).apply(message))
            )
