"""Tells whether failing tests may have hidden the rest of a check."""

import re

from app.core.evidence.results import Outcome, Report
from app.core.projects.compiled_commands import maven_modules
from app.core.projects.files import Folder
from app.core.projects.recipes import Recipe
from app.core.projects.steps import Step

# Steps that run tests and nothing after them, and go on past a failing one.
_RUNNER = "|".join(
    (
        r"py\.?test|unittest|(python\S* \S*)?(manage\.py|django(-admin)?) test",
        r"jest|vitest|_?mocha|(react-scripts|craco) test|(node|tsx)( .*)? --test",
        r"(node|python\S*)( -\S+)* \S*(bin/(jest|vitest|_?mocha)|test_|[._]test\.|\btest\.[cm]?js)\S*",
        r"go test|cargo( \+\S+)? test( .*)? --(no-fail-fast|lib|doc)",
        r"(mvn|gradle)w?( -\S+| clean)* test( -\S+)*$",
    )
)
# Steps that check nothing, whether or not they run.
_IDLE = r"echo|printf|tee|true|:|exit|set|unset|rm|mkdir|fi|\}"


def may_hide_later_steps(command: str, folder: Folder, report: Report) -> bool:
    """Whether the report's failures may have kept a step from running, or may mask its failure.

    The folder is the one that the command ran in. In doubt, the answer is yes.
    """
    if not report.names(Outcome.FAILED):
        return False
    recipe = Recipe(command, folder)
    steps = [step for step in recipe.steps if not _is_idle(step)]
    if report.cut_short or not steps:
        return True
    ends = [steps[-1], *(step for step in recipe.ends if not _is_idle(step))]
    if report.has_own_xml and (len(steps) == 1 or all("DAWNRUN_REPORTS" in step.line for step in ends)):
        return False
    return not all(map(_is_runner, ends)) or report.runs < sum(map(_is_runner, steps))


def _is_idle(step: Step) -> bool:
    return bool(re.fullmatch(_IDLE, step.program)) if step.words else "$" not in "".join(step.launcher)


def _is_runner(step: Step) -> bool:
    # Maven and Gradle leave out the modules after one that fails.
    if step.program.startswith("mvn") and maven_modules(step.folder):
        return False
    if step.program.startswith("gradle") and "--continue" not in step.words:
        settings = step.folder.text("settings.gradle") + step.folder.text("settings.gradle.kts")
        if re.search(r"\binclude\b", settings):
            return False
    return bool(re.match(rf"({_RUNNER})( |$)", step.line))
