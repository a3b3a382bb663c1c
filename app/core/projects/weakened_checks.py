"""Tell where a change may have passed its check by weakening it.

Each answer is a phrase that follows "The change", such as "edits the `test` script in package.json".
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from posixpath import dirname

from app.core.projects.changed_file import ChangedFile, FilesAfter
from app.core.projects.check_scripts import CheckScripts
from app.core.projects.declared_tests import may_hold_tests
from app.core.projects.files import Folder, ProjectFiles, plain
from app.core.projects.runner_settings import settings_in
from app.core.projects.weakened_tests import changes_to_tests

__all__ = ["ChangedFile", "changes_to_check", "changes_to_tests", "is_relevant"]


def is_relevant(path: str, *, check_command: str | None, subfolder: str, base: ProjectFiles) -> bool:
    """Whether a change to this file can raise a warning, so that its texts are worth loading."""
    if may_hold_tests(path):
        return True
    if not check_command:
        return False
    return bool(settings_in(path)) or path in _scripts(_Check(check_command, subfolder, id(base), base)).paths


def changes_to_check(
    changed: Sequence[ChangedFile], *, check_command: str | None, subfolder: str, base: ProjectFiles
) -> list[str]:
    """The change's edits to the scripts that the check runs, and to the test runner's settings."""
    if not check_command:
        return []
    result = FilesAfter(base, changed)
    before = _scripts(_Check(check_command, subfolder, id(base), base))
    after = CheckScripts(check_command, Folder(result) / subfolder.strip("/"))
    phrases = [f"edits {script}" for script in _edited_scripts(before, after)]
    paths = dict.fromkeys(path for file in changed for path in (file.path_before, file.path))
    return phrases + _edited_settings(paths, before.programs, base, result)


def _edited_settings(
    paths: Iterable[str], programs: set[str], base: ProjectFiles, result: ProjectFiles
) -> list[str]:
    edits: dict[tuple[str, str], list[tuple[str, object, object]]] = defaultdict(list)
    for path in paths:
        for settings in settings_in(path):
            if settings.program is None or settings.program in programs:
                old, new = (settings.read(plain(files.text(path))) or None for files in (base, result))
                if old != new and _governs_existing_tests(path, base):
                    edits[settings.runner, dirname(path)].append((path, old, new))
    return [
        f"edits {runner}'s settings in {path}"
        for (runner, _), files in edits.items()
        # Settings that only move to another file in the folder stay as they were.
        if [old for _, old, _ in files if old] != [new for _, _, new in files if new]
        for path, _, _ in files
    ]


def _edited_scripts(before: CheckScripts, after: CheckScripts) -> list[str]:
    # A script that is no longer called has not been edited: its caller has.
    both = [name for name, text in before.texts.items() if after.texts.get(name, text) != text]
    return both or [
        name for name in before.texts | after.texts if before.texts.get(name, "") != after.texts.get(name, "")
    ]


def _governs_existing_tests(path: str, base: ProjectFiles) -> bool:
    """False for the settings of a package that the change adds."""
    folder = dirname(path)
    return not folder or folder.rpartition("/")[2].startswith(".") or bool(base.names(folder))


@dataclass(frozen=True)
class _Check:
    """A key for the cache. The files need not be hashable, so their identity stands for them."""

    command: str
    subfolder: str
    identity: int
    base: ProjectFiles = field(compare=False)


# `is_relevant` is asked about every path in a change, and reading the base's files is slow.
@lru_cache(maxsize=4)
def _scripts(check: _Check) -> CheckScripts:
    return CheckScripts(check.command, Folder(check.base) / check.subfolder.strip("/"))
