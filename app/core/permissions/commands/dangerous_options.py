"""What a wildcard in an allowed command never stands for: options that write or execute."""

import re
from collections.abc import Sequence
from itertools import takewhile

from app.core.permissions.commands.parts import Part, fits

_LONG = {
    "git": "config-env contents exec exec-path ext-diff extcmd filters git-dir help open-files-in-pager "
    "output receive-pack textconv upload-pack work-tree",
    "rg": "hostname-bin pre",
    "sed": "in-place",
    "sort": "compress-program output",
}
# Options in their own right, though they read as abbreviations of the above.
_COMPLETE = ("text", "filter")
_SHORT = {
    "find": r"-(delete|exec|execdir|fls|fprint|fprint0|fprintf|ok|okdir)$",
    "sed": r"-[Enrsuz]*[iI]",
    "sort": r"-[^-kt]*o",
    "tree": r"-[^-]*o",
    "git grep": r"-[^-e]*O",
    "git difftool": r"-[^-]*x",
    "git rebase": r"-[^-]*x",
}


def hazardous_options(program: str, arguments: Sequence[str]) -> list[str]:
    found = [text.partition("=")[0] for text in arguments if _abbreviates(text, _LONG.get(program, ""))]
    for name in _SHORT.keys() & {program, *(f"{program} {text}" for text in arguments)}:
        found += [option[0] for text in arguments if (option := re.match(_SHORT[name], text))]
    if program == "git" and "-c" in arguments[: len(arguments) - len(git_subcommand(arguments))]:
        found.append("-c")
    return found


def git_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """The arguments from the subcommand on."""
    pairs = zip(["", *arguments], arguments, strict=False)
    valued = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
    leading = takewhile(lambda pair: pair[0] in valued or pair[1].startswith("-"), pairs)
    return arguments[len(list(leading)) :]


def permits(pattern: str, part: Part, *, with_redirections: bool = False) -> bool:
    """Whether an allowed command covers the part, spelling out each of its hazards."""
    source = part.source if with_redirections else part.invocation
    spelled = re.sub(r"\[([*?\[])\]", r"\1", pattern)
    if not fits(source, pattern):
        return False
    if spelled == source:
        return True
    hazards = hazardous_options(part.program, [word.text for word in part.words[1:]])
    hazards += [word.text.partition("=")[0] for word in part.assignments]
    hazards += [word.text for word in part.words[:1] if ".." in word.text]
    if with_redirections:
        hazards += [redirection.source for redirection in part.redirections]
    # What the shell computes could be any of the program's hazardous options.
    computed = part.program in {*_LONG, *_SHORT} and any(word.may_be_any_option for word in part.words)
    return not computed and all(re.search(rf"(^| ){re.escape(each)}($|[ =*])", spelled) for each in hazards)


def _abbreviates(text: str, names: str) -> bool:
    name = text.partition("=")[0][2:] if text.startswith("--") else ""
    return bool(name) and name not in _COMPLETE and any(each.startswith(name) for each in names.split())
