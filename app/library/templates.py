"""Blueprint files on disk, the package's own among them."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from app.core import limits
from app.core.blueprints import SUFFIX, Blueprint, read_blueprint

_PACKAGE = Path(__file__).parent


def built_in_templates() -> list[Blueprint]:
    return sorted(map(_packaged, (_PACKAGE / "built_in").glob(f"*{SUFFIX}")), key=lambda found: found.name)


@cache
def built_in_settings() -> dict[str, dict[str, Any]]:
    return tomllib.loads((_PACKAGE / "built_in/settings.toml").read_text(encoding="utf-8"))


def starter() -> Blueprint:
    """The first-run digest. Its prompt is a shell script, for the Script agent."""
    return _packaged(_PACKAGE / f"repository-digest{SUFFIX}")


def finding_fixer() -> Blueprint:
    """What Fix This makes an automation from."""
    return _packaged(_PACKAGE / f"fix-finding{SUFFIX}")


@cache
def descriptions() -> dict[str, str | None]:
    """Returns the description of each of the package's own blueprints, by its prompt."""
    return {each.prompt.strip(): each.description for each in map(_packaged, _PACKAGE.rglob(f"*{SUFFIX}"))}


def read_blueprint_file(path: Path) -> Blueprint:
    with path.open("rb") as file:
        # One byte past the limit is enough to be refused.
        return read_blueprint(file.read(limits.BODY_BYTES + 1), file_name=str(path))


_packaged = cache(read_blueprint_file)
