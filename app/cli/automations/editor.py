"""Lets the user edit an automation in their own editor, in the form of a `.dawnrun.md` file."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from app.cli.automations.listing import definition_of
from app.cli.terminal import remark
from app.core.automation_files import SUFFIX
from app.core.automation_files.reading import read_entries
from app.core.automation_files.writing import Described, write_file
from app.core.definition import Definition, differing_fields
from app.core.problems import Invalid, Problem
from app.system.client import Json


@contextmanager
def changes_by_editor(present: Json) -> Iterator[dict[str, Any]]:
    """Yields the fields that the user changed. If they are not saved, the edited file is kept."""
    if not (editor := os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise typer.BadParameter("Say what to change, such as with --prompt or --set, or set $EDITOR.")
    shown = definition_of(present)
    file = Path(tempfile.mkdtemp(prefix="dawnrun-edit-"), f"{present.get('id', 'group')}{SUFFIX}")
    file.write_bytes(write_file(Described(shown)).encode())
    try:
        # As in git, the variable may hold arguments, such as `code --wait`.
        if code := subprocess.call(["/bin/sh", "-c", f'{editor} "$1"', "sh", file]):
            raise Problem(f"The editor exited with code {code}, so nothing was saved.")
        edited = _read(file)
        yield edited.model_dump(mode="json", include=set(differing_fields(shown, edited)))
    except Problem:
        remark(f"Your text is kept in {file}.")
        raise
    shutil.rmtree(file.parent)


def _read(file: Path) -> Definition:
    try:
        entry, *_ = read_entries(file.read_bytes(), file=str(file))
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Edit it again.") from None
    if entry.group or entry.template or entry.follows:
        raise Invalid("Only `dawnrun apply` reads `workspaces`, `template` and `automation`. Remove it.")
    return Definition.read(entry.fields)
