"""The texts of the scripts that a check command runs."""

import re

from app.core.projects.declared_tests import may_hold_tests
from app.core.projects.files import Folder
from app.core.projects.recipes import Recipe

# These follow the project's sources and dependencies, and decide nothing about what is tested.
_INSTALLS_OR_COMPILES = (
    r"-?(\S*/)?((uv |python\S* -m )?pip3? install|(uv|poetry|npm|pnpm|yarn) (sync|install|ci|add)"
    r"|cc|gcc|g\+\+|c\+\+|clang\S*|javac|ar)( [^;&|]*)?"
)


class CheckScripts:
    def __init__(self, command: str, folder: Folder) -> None:
        recipe = Recipe(command, folder)
        self.programs = {step.program for step in recipe.calls}
        self.paths = {task.path for task in recipe.tasks}
        self.texts: dict[str, str] = {}  # by a description, such as "the `test` script in package.json"
        for task in recipe.tasks:
            if task.name and not re.search(r"tox|nox|pyproject|setup\.cfg", task.path):
                kind = "script" if task.path.endswith(".json") else "target"
                self.texts[f"the `{task.name}` {kind} in {task.path}"] = _essence(task.lines)
            # A test that is run directly may be mended like any other.
            elif task.path and not task.name and (task.lines or not may_hold_tests(task.path)):
                self.texts[task.path] = _essence(task.lines) or Folder(folder.files).text(task.path)


def _essence(scripts: list[str]) -> str:
    """Shell lines without comments, spacing, and the steps that only install or compile."""
    lines = [line for line in "\n".join(scripts).splitlines() if line.lstrip()[:1] != "#"]
    steps = (" ".join(step.split()) for line in lines for step in line.split("&&"))
    return "\n".join(step for step in steps if step and not re.fullmatch(_INSTALLS_OR_COMPILES, step))
