"""Reads the automation files of a folder, and makes the paths in them absolute."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from app.core.automation_files import SUFFIX
from app.core.automation_files.reading import Entry, FilesRefused, Mistake, for_each, read_entries
from app.core.definition import LOCAL_HOST
from app.core.problems import Invalid
from app.core.text.formatting import storable
from app.library.files import read_bytes, real
from app.library.installs import address_of
from app.system.folders import typed_path


@dataclass(frozen=True)
class Folder:
    path: Path
    # Each file that was read, by its full path.
    files: dict[str, list[Entry]]
    # False where the user named one file, so that nothing is known of the others.
    is_whole: bool

    def file_named(self, name: str) -> str:
        return os.path.normpath(self.path / f"{name}{SUFFIX}")

    def has_lost(self, file: str) -> bool:
        return self.is_whole and file not in self.files and Path(file).parent == self.path


def name_of(file: str) -> str:
    return file.rpartition("/")[2].removesuffix(SUFFIX)


def read_folder(typed: str) -> Folder:
    """Reads one file, or those directly in a folder.

    Subfolders are left out, since one may hold someone else's project, and a file grants permissions.
    """
    path = typed_path(typed, field="path")
    try:
        is_whole = path.is_dir() or not path.name.endswith(SUFFIX)
        folder = real(path if is_whole else path.parent)
        names = filter(_is_automation_file, sorted(each.name for each in folder.iterdir()))
    except OSError as error:
        fix = f"Give a folder, or a file whose name ends in {SUFFIX}."
        raise Invalid(f"{path} cannot be read: {error.strerror}. {fix}") from None
    read = for_each(names if is_whole else [path.name], lambda name: _read(folder / name))
    return Folder(folder, {entries[0].document.file: entries for entries in read}, is_whole)


def _is_automation_file(name: str) -> bool:
    # Editors' locks and macOS's metadata are hidden files with the same ending.
    return name.endswith(SUFFIX) and not name.startswith(".")


def _read(path: Path) -> list[Entry]:
    entries = read_entries(_bytes_of(path), file=str(path))
    taken = set()
    for entry in filter(None, (entries[0].group, *entries)):
        fields, host = entry.fields, entry.fields.get("host", LOCAL_HOST)
        if workspace := fields.get("workspace"):
            fields["workspace"] = _absolute(workspace, path.parent, host)
        if plugins := fields.get("plugins"):
            fields["plugins"] = tuple(_location(each, path.parent) for each in plugins)
        if (where := (entry.group is None, host, fields.get("workspace"))) in taken:
            raise entry.refusal(f"{fields['workspace']} is listed twice. Remove one.", "workspace")
        taken.add(where)
    return entries


def _bytes_of(path: Path) -> bytes:
    try:
        if storable(str(path)) != str(path):
            cause = "Its path is not UTF-8 text. Rename it."
        elif not path.is_file():
            cause = "There is no such file, or it is not an ordinary one. Check the path."
        else:
            return read_bytes(path)
    except OSError as error:
        cause = f"It cannot be read: {error.strerror}. Check its permissions."
    raise FilesRefused(Mistake(str(path), 1, None, cause))


def _location(plugin: str, folder: Path) -> str:
    """Returns the location of a plugin that a file names by its git URL, its address or its folder."""
    if re.match(r"\w+://|\w+@[\w.-]+:", plugin):
        url, _, subfolder = plugin.partition("#")
        return address_of(url, subfolder)
    return plugin if plugin.startswith("git:") else str(real(Path(_absolute(plugin, folder))))


def _absolute(typed: str, folder: Path, host: str = LOCAL_HOST) -> str:
    # Only another host itself knows where its home folder is.
    if typed.startswith("~") and host != LOCAL_HOST:
        return typed
    return os.path.normpath(folder / os.path.expanduser(typed))  # noqa: PTH111
