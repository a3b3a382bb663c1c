"""Read what a Makefile's targets run."""

import re
from collections import defaultdict

from app.core.projects.files import Folder

NAMES = ("GNUmakefile", "makefile", "Makefile")
_ASSIGNMENT = r"(?:(?:export|override) +)?([\w.-]+)[ \t]*([:?+!]*)=[ \t]*(.*)"
_RULE = r"([^\s:=#][^:=#]*)::?(?!:*=)([^;#]*)(?:;(.*)|#.*)?"
_MAX_LINE = 10_000


class Makefile:
    """The rules and variables in a Makefile's text. Both sides of a conditional count."""

    def __init__(self, text: str) -> None:
        self.variables: dict[str, str] = {"MAKE": "make", "CURDIR": "."}
        self.prerequisites: dict[str, list[str]] = defaultdict(list)
        self.recipes: dict[str, list[str]] = defaultdict(list)
        targets: list[str] = []
        for line in re.sub(r"\\\n\s*", " ", text).splitlines():
            recipe = ""
            if line.startswith("\t"):
                recipe = line
            elif assignment := re.fullmatch(_ASSIGNMENT, line.strip()):
                name, kind, content = assignment.groups()
                earlier = self.variables.get(name, "") if kind == "+" else ""
                self.variables[name] = f"{earlier} {content.partition('#')[0]}".strip()
            elif rule := re.fullmatch(_RULE, line):
                targets, recipe = self._expand(rule[1]).split(), rule[3] or ""
                for target in targets:
                    self.prerequisites[target] += self._expand(rule[2]).split()
            if (recipe := recipe.strip()) and not recipe.lstrip("@").startswith("#"):
                for target in targets:
                    self.recipes[target].append(recipe)

    @classmethod
    def of(cls, folder: Folder) -> "Makefile":
        return cls(next((folder.text(name) for name in NAMES if folder.has(name)), ""))

    @property
    def default_target(self) -> str:
        first = next((target for target in self.prerequisites if not target.startswith(".")), "")
        return self.variables.get(".DEFAULT_GOAL", first)

    def reached_from(self, target: str) -> list[str]:
        """The target and all that it depends on."""
        reached = [target]
        for each in reached:
            reached += [
                name for name in dict.fromkeys(self.prerequisites.get(each, ())) if name not in reached
            ]
        return reached

    def recipe(self, target: str) -> list[str]:
        """The target's own lines, with variables filled in."""
        return [self._expand(line).lstrip("@+ ") for line in self.recipes.get(target, ())]

    def _expand(self, text: str) -> str:
        # The bounds stop variables that refer to themselves.
        for _ in range(5):
            text = re.sub(
                r"\$[({]([\w.-]+)[)}]", lambda use: self.variables.get(use[1], use[0]), text[:_MAX_LINE]
            )
        return text
