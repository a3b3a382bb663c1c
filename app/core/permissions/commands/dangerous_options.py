"""The options that write or execute. A wildcard in an allowed command never matches one."""

import re
from collections.abc import Sequence
from itertools import takewhile

from app.core.permissions.commands.parts import Part, matches_pattern

_LONG = {
    "git": "config-env contents exec exec-path ext-diff extcmd filters git-dir help open-files-in-pager "
    "output receive-pack textconv upload-pack work-tree",
    "rg": "hostname-bin pre",
    "sed": "in-place",
    "sort": "compress-program output",
}
# These are options of their own, though they look like abbreviations of the above.
_NOT_ABBREVIATIONS = ("text", "filter")
_SHORT = {
    "find": r"-(delete|exec|execdir|fls|fprint|fprint0|fprintf|ok|okdir)$",
    "sed": r"-[Enrsuz]*[iI]",
    "sort": r"-[^-kt]*o",
    "tree": r"-[^-]*o",
    "git grep": r"-[^-e]*O",
    "git difftool": r"-[^-]*x",
    "git rebase": r"-[^-]*x",
}


def dangerous_options(program: str, arguments: Sequence[str]) -> list[str]:
    found = [text.partition("=")[0] for text in arguments if _abbreviates(text, _LONG.get(program, ""))]
    for name in _SHORT.keys() & {program, *(f"{program} {text}" for text in arguments)}:
        found += [option[0] for text in arguments if (option := re.match(_SHORT[name], text))]
    if program == "git" and "-c" in arguments[: len(arguments) - len(git_subcommand(arguments))]:
        found.append("-c")
    return found


def git_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """Returns git's arguments from the subcommand on."""
    pairs = zip(["", *arguments], arguments, strict=False)
    valued = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
    leading = takewhile(lambda pair: pair[0] in valued or pair[1].startswith("-"), pairs)
    return arguments[len(list(leading)) :]


def pattern_allows(pattern: str, part: Part, *, with_redirections: bool = False) -> bool:
    """Returns whether an allow-list pattern matches the part, and names all that is dangerous in it."""
    source = part.source if with_redirections else part.invocation
    spelled = re.sub(r"\[([*?\[])\]", r"\1", pattern)
    if not matches_pattern(source, pattern):
        return False
    if spelled == source:
        return True
    dangerous = dangerous_options(part.program, [word.text for word in part.words[1:]])
    dangerous += [word.text.partition("=")[0] for word in part.assignments]
    dangerous += [word.text for word in part.words[:1] if ".." in word.text]
    if with_redirections:
        dangerous += [redirection.source for redirection in part.redirections]
    # A word that the shell expands could become any of the program's dangerous options.
    computed = part.program in {*_LONG, *_SHORT} and any(word.may_be_any_option for word in part.words)
    return not computed and all(re.search(rf"(^| ){re.escape(each)}($|[ =*])", spelled) for each in dangerous)


def _abbreviates(text: str, names: str) -> bool:
    name = text.partition("=")[0][2:] if text.startswith("--") else ""
    return (
        bool(name) and name not in _NOT_ABBREVIATIONS and any(each.startswith(name) for each in names.split())
    )
