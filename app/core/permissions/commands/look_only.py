"""Recognises the commands that only read, and finds the files that each one reads."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from app.core.permissions.commands.git import files_read_by_gh, files_read_by_git
from app.core.permissions.commands.options import NotLookOnly, Options, literal_text, require
from app.core.permissions.commands.shell import Expansion, Word

DIGITS = "0123456789"

_READS_FILES = {
    "cat": Options("AbEenstTv", "number"),
    "column": Options("tc:s:"),
    "comm": Options("123"),
    "cut": Options("sb:c:d:f:", "complement characters= delimiter= fields="),
    "du": Options("achkmsd:", "apparent-size summarize exclude= max-depth="),
    "file": Options("bi", "brief mime mime-type"),
    "head": Options(f"qv{DIGITS}c:n:", "bytes= lines="),
    "ls": Options("1AFRSadfghilnoprst", "all color group-directories-first sort= time-style="),
    "nl": Options("b:n:s:v:w:"),
    "paste": Options("sd:"),
    "realpath": Options(),
    "sort": Options("MVbdfghnrsuk:t:", "human-numeric-sort numeric-sort reverse unique key="),
    "stat": Options("c:", "format="),
    "tac": Options(),
    "tail": Options(f"qv{DIGITS}c:n:", "bytes= lines="),
    "test": Options("defnrswxz"),
    "tree": Options("CFadfhisI:L:P:", "dirsfirst gitignore noreport"),
    "wc": Options("Lclmw", "bytes chars lines words"),
}
_READS_NOTHING = {
    "basename": Options("as:"),
    "dirname": Options(),
    "false": Options(),
    "pwd": Options("LP"),
    "tr": Options("cds"),
    "true": Options(),
    "uname": Options("amrs"),
    "which": Options("a"),
    "whoami": Options(),
}
_SEARCH = (
    "count files-with-matches files-without-match fixed-strings ignore-case invert-match line-number "
    "no-filename only-matching quiet word-regexp after-context= before-context= max-count= regexp= "
)
_GREP = Options(
    f"EFHILPZabchilnoqrsvwxz{DIGITS}A:B:C:e:m:",
    _SEARCH + "color extended-regexp recursive exclude= exclude-dir= include=",
)
_RG = Options(
    "FHINPSUcilnoqsuvwxA:B:C:M:T:e:g:m:r:t:",
    _SEARCH + "files heading hidden json multiline no-heading no-ignore smart-case "
    "color= context= glob= max-columns= max-depth= sort= type= type-not=",
)

_FIND_FLAGS = r"[!()]|-(a|and|o|or|not|depth|empty|executable|ls|print0?|prune|quit|readable|xdev)"
_FIND_TESTS = r"-(i?name|i?path|i?regex|type|size|perm|m(ax|in)depth|[acm](time|min)|newermt|printf)"

# sed can also write files and run commands, so only printing and plain replacing pass.
_SED_TEXT = r"(?>(?:[^/\\\[\n]|\\[^\nc]|\[\^?+[^\]\[/\\\n]+\])*)"
_SED_ADDRESS = rf"(?:\d+|\$|/{_SED_TEXT}/)"
_SED_COMMAND = rf" *(?:{_SED_ADDRESS}(?:,{_SED_ADDRESS})?)?(?:[pdq]|s/{_SED_TEXT}/{_SED_TEXT}/[gip]*) *"
_AWK_PRINT = r"""(?:NR *[<>=]=? *\d+ *)?\{ *print(?>(?:[ ,$\d]|N[FR]|"[^"\\]*")*);? *\}"""


def files_read(program: str, arguments: Sequence[Word]) -> list[str] | None:
    """Returns the files that a look-only command reads, or None if the command is not known to be one."""
    try:
        return _PROGRAMS[program](arguments) if program in _PROGRAMS else None
    except NotLookOnly:
        return None


def _files(options: Options, words: Sequence[Word]) -> list[str]:
    found = options.read(words)
    return [*found.operands, *map(literal_text, found.tail)]


def _no_files(options: Options, words: Sequence[Word]) -> list[str]:
    options.read(words)
    return []


def _search(options: Options, words: Sequence[Word]) -> list[str]:
    found = options.read(words)
    return found.operands if found.values("e", "regexp", "files") else found.operands[1:]


def _scripted(options: Options, script: str, words: Sequence[Word]) -> list[str]:
    found = options.read(words)
    require(found.operands and re.fullmatch(script, found.operands[0]))
    return [*found.operands[1:], *map(literal_text, found.tail[1:])]


def _echo(words: Sequence[Word]) -> list[str]:
    # A wildcard would list a folder, and a variable may hold a secret.
    harmless = Expansion.NONE, Expansion.RUN_VARIABLE, Expansion.QUOTED_SUBSTITUTION
    require(all(word.expansion in harmless for word in words))
    return []


def _command(words: Sequence[Word]) -> list[str]:
    # Without -v or -V it runs its operand.
    require(words and literal_text(words[0]) in ("-v", "-V"))
    require(not any(literal_text(word).startswith("-") for word in words[1:]))
    return []


def _printf(words: Sequence[Word]) -> list[str]:
    # `-v` and `%n` set variables, PATH among them.
    require(words and re.fullmatch(r"(?!-[^-])(?>(?:[^%]|%%|%-?\d*s)*)", literal_text(words[0])))
    return _echo(words[1:])


def _date(words: Sequence[Word]) -> list[str]:
    shown = [word for word in words if not re.fullmatch(r"-I[a-z]*", word.source)]
    operands = Options("Rud:v:", "iso-8601 utc date= rfc-3339=").read(shown).operands
    # Any other operand sets the clock.
    require(all(operand.startswith("+") for operand in operands))
    return []


def _uniq(words: Sequence[Word]) -> list[str]:
    found = Options("cdiuf:s:w:", "count").read(words)
    # A second operand is the file to write.
    require(len(found.operands) <= 1 and len(found.tail) <= 1)
    return found.operands


def _find(words: Sequence[Word]) -> list[str]:
    folders = []
    rest = map(literal_text, words)
    for text in rest:
        if re.fullmatch(_FIND_TESTS, text):
            next(rest, None)
        elif not re.fullmatch(_FIND_FLAGS, text):
            require(not text.startswith("-"))
            folders.append(text)
    return folders


_PROGRAMS: dict[str, Callable[[Sequence[Word]], list[str]]] = {
    **{name: partial(_files, options) for name, options in _READS_FILES.items()},
    **{name: partial(_no_files, options) for name, options in _READS_NOTHING.items()},
    **dict.fromkeys(("grep", "egrep", "fgrep"), partial(_search, _GREP)),
    "rg": partial(_search, _RG),
    "awk": partial(_scripted, Options("F:"), _AWK_PRINT),
    "jq": partial(_scripted, Options("MRScejnrs", "raw-output"), r"(?is)(?!.*\b(env|import|include)\b).*"),
    "sed": partial(_scripted, Options("Enr"), rf"{_SED_COMMAND}(?:;{_SED_COMMAND})*;?"),
    "command": _command,
    "date": _date,
    "echo": _echo,
    "find": _find,
    "gh": files_read_by_gh,
    "git": files_read_by_git,
    "printf": _printf,
    "uniq": _uniq,
}
