"""Recognises the commands of git and of GitHub's `gh` that only read, the latter only from github.com."""

import re
from collections.abc import Sequence
from posixpath import join

from app.core.permissions.commands.options import (
    Options,
    dangerous_options,
    is_option_with_value,
    literal_text,
    require,
)
from app.core.permissions.commands.shell import Expansion, Word

_HARMLESS_OPTIONS = r"--no-pager|-P|--no-optional-locks|--literal-pathspecs|--no-replace-objects"
_HARMLESS_SETTINGS = r"(?i)core\.pager=(cat)?|color\.\w+=\w+|core\.quotepath=\w+"

# These subcommands take hundreds of options, so the few dangerous ones are listed instead of the safe ones.
_READING_SUBCOMMANDS = (
    r"blame|cat-file|check-ignore|cherry|count-objects|describe|diff|diff-tree|for-each-ref|grep|log|"
    r"ls-files|ls-tree|merge-base|name-rev|rev-list|rev-parse|shortlog|show|show-ref|status|whatchanged"
)
_SHORT_FILE_OPTIONS = {"blame": r"-[^-L]*S", "grep": r"-[^-e]*f", "ls-files": r"-[^-x]*X"}
_TEXT_OPTIONS = r"--(after|author|before|committer|date|format|grep|max-count|pretty|since|until)"

# With a name and no `--list`, these two create a branch or a tag.
_LISTING_OPTIONS = (
    "color ignore-case list no-color contains= format= merged= no-contains= no-merged= points-at= sort="
)
_LISTING_SUBCOMMANDS = {
    "branch": Options("ailrv", f"{_LISTING_OPTIONS} all remotes show-current verbose"),
    "tag": Options("iln0123456789", _LISTING_OPTIONS),
}
_EXACT_COMMANDS = (
    r"(--)?version|remote( -v| --verbose| get-url [\w.]+)?|worktree list( --porcelain)?|"
    r"config( --get)? (user\.name|user\.email|remote\.\w+\.url)|symbolic-ref( --short| -q)* [\w/]*HEAD|"
    r"branch( -a| -r)? --(no-)?merged"
)

GH_HOST = "api.github.com"

_GH_SUBCOMMANDS = (
    r"(issue|pr) (list|view|status)|pr (diff|checks)|(run|release|workflow) (list|view)|"
    r"label list|repo view|search (commits|issues|prs)"
)
_GH_OPTIONS = Options(
    "A:B:H:L:R:S:l:q:s:",
    "comments draft log log-failed name-only patch required "
    "assignee= author= base= branch= commit= created= event= head= job= jq= json= label= limit= mention= "
    "milestone= order= repo= search= sort= state= status= updated= workflow=",
)
# Without a method, a field or a body, the request is a GET.
_GH_API_OPTIONS = Options("iq:", "include paginate slurp jq=")


def files_read_by_git(words: Sequence[Word]) -> list[str]:
    """Returns the paths that the command may read. Raises NotLookOnly if it may do more than read."""
    folder, rest = _leading_options(list(words))
    return [folder, *(join(folder, path) for path in _subcommand(rest))]


def _leading_options(words: list[Word]) -> tuple[str, list[Word]]:
    folder = "."
    while len(words) > 1 and words[0].text.startswith("-"):
        option = literal_text(words.pop(0))
        if option == "-C":
            folder = join(folder, literal_text(words.pop(0)))
        elif option == "-c" and re.fullmatch(_HARMLESS_SETTINGS, literal_text(words[0])):
            words.pop(0)
        else:
            require(re.fullmatch(_HARMLESS_OPTIONS, option))
    return folder, words


def _subcommand(words: list[Word]) -> list[str]:
    line = " ".join(word.source for word in words)
    if re.fullmatch(_EXACT_COMMANDS, line):
        return []
    name = literal_text(words[0]) if words else ""
    if name in _LISTING_SUBCOMMANDS:
        found = _LISTING_SUBCOMMANDS[name].read(words[1:])
        require(not found.operands or found.values("l", "list"))
        return []
    shows_a_log = re.match(r"stash (list|show)( |$)|reflog( show( |$)| -|$)", line)
    require(shows_a_log or re.fullmatch(_READING_SUBCOMMANDS, name))
    return _possible_files(name, words[1:])


def _possible_files(name: str, words: list[Word]) -> list[str]:
    """Returns every word as a possible file, since a revision can't be told from a file name."""
    texts = [word.text for word in words]
    reads_a_list = _SHORT_FILE_OPTIONS.get(name, r"-[^-GLS]*O")
    require(not dangerous_options("git", [name, *texts]))
    require(not any(re.match(reads_a_list, text) for text in texts))
    paths = []
    for before, word in zip(["", *texts], words, strict=False):
        require(not word.expansion or _is_safe_to_expand(before, word))
        paths.append(word.text)
        if not word.text.startswith("-"):
            paths.append(word.text.partition(":")[2])  # HEAD:path
        elif not re.match(f"{_TEXT_OPTIONS}=", word.text):
            paths.append(word.text.partition("=")[2])
    return paths


def _is_safe_to_expand(before: str, word: Word) -> bool:
    """Returns whether the shell's expansion of the word can become neither an option nor a path."""
    if is_option_with_value(word):
        return bool(re.match(f"{_TEXT_OPTIONS}=", word.start)) and before != "--"
    # The variable must stand alone: if it were empty, any text after it would be read as an option or a path.
    return word.expansion is Expansion.RUN_VARIABLE and bool(re.fullmatch(r"\$\{?\w+\}?", word.text))


def files_read_by_gh(words: Sequence[Word]) -> list[str]:
    """Returns no files, since these commands read none. Raises NotLookOnly for any other command."""
    subcommand = " ".join(map(literal_text, words[:2]))
    # With no options, since one of them prints the token.
    if subcommand == "auth status" and len(words) == 2:
        return []
    if subcommand.startswith("api "):
        found = _GH_API_OPTIONS.read(words[1:])
    else:
        require(re.fullmatch(_GH_SUBCOMMANDS, subcommand))
        found = _GH_OPTIONS.read(words[2:])
    repositories = found.values("R", "repo") + (found.operands if subcommand == "repo view" else [])
    require(all(re.fullmatch(r"[\w-]+/[\w.-]+", name) for name in repositories))
    require(not any("://" in operand.removeprefix("https://github.com/") for operand in found.operands))
    computed = any(word.expansion > Expansion.RUN_VARIABLE for word in words)
    require(not any(computed or re.search(r"(?i)\benv\b", text) for text in found.values("q", "jq")))
    return []
