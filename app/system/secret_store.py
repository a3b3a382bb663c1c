"""Keeps the secrets that automations name, each in a file that only the user can read."""

from pathlib import Path

from app.core.fields import variable_name
from app.core.problems import Invalid, NotFound
from app.core.text.formatting import storable
from app.core.text.secrets import SHORTEST
from app.system.data_folder import DataFolder, write_private

LONGEST = 65_536


def names(folder: DataFolder) -> list[str]:
    return sorted(
        file.name for file in folder.secrets.glob("*") if file.name.isidentifier() and file.is_file()
    )


def read_all(folder: DataFolder) -> dict[str, str]:
    return {name: read_file(folder.secrets / name) for name in names(folder)}


def read_file(file: Path) -> str:
    """Reads a secret, less the line break that a file written by hand may end in."""
    return file.read_text(encoding="utf-8-sig", errors="replace").strip()


def save(folder: DataFolder, name: str, value: str, *, replace: bool = True) -> None:
    file, value = _file(folder, name), value.strip()
    if not SHORTEST <= len(value) <= LONGEST or storable(value) != value:
        raise Invalid(
            f"A secret is text of {SHORTEST} to {LONGEST:,} characters, as a shorter one cannot be masked. "
            "For a shorter value, use a variable.",
            field="value",
        )
    if file.exists() and not replace:
        raise Invalid(f"{name} has a value, which cannot be brought back. Replace it?", field="replace")
    folder.secrets.mkdir(mode=0o700, exist_ok=True)
    write_private(file, value)


def remove(folder: DataFolder, name: str) -> None:
    try:
        _file(folder, name).unlink()
    except FileNotFoundError:
        raise NotFound(f"There is no secret {name}. It may have been removed already.") from None


def _file(folder: DataFolder, name: str) -> Path:
    try:
        return folder.secrets / variable_name(name)
    except ValueError as error:
        raise Invalid(str(error), field="name") from None
