"""Recognises the git commands that only read."""

import re
from collections.abc import Sequence
from posixpath import join

from app.core.permissions.commands.dangerous_options import dangerous_options
from app.core.permissions.commands.options import NotLookOnly, Options, is_option_with_value, literal_text
from app.core.permissions.commands.parts import Expansion, Word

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
        elif not re.fullmatch(_HARMLESS_OPTIONS, option):
            raise NotLookOnly
    return folder, words


def _subcommand(words: list[Word]) -> list[str]:
    line = " ".join(word.source for word in words)
    if re.fullmatch(_EXACT_COMMANDS, line):
        return []
    name = literal_text(words[0]) if words else ""
    if name in _LISTING_SUBCOMMANDS:
        found = _LISTING_SUBCOMMANDS[name].read(words[1:])
        if found.operands and not found.values("l", "list"):
            raise NotLookOnly
        return []
    shows_a_log = re.match(r"stash (list|show)( |$)|reflog( show( |$)| -|$)", line)
    if shows_a_log or re.fullmatch(_READING_SUBCOMMANDS, name):
        return _possible_files(name, words[1:])
    raise NotLookOnly


def _possible_files(name: str, words: list[Word]) -> list[str]:
    """Returns every word as a possible file, since a revision can't be told from a file name."""
    texts = [word.text for word in words]
    reads_a_list = _SHORT_FILE_OPTIONS.get(name, r"-[^-GLS]*O")
    if dangerous_options("git", [name, *texts]) or any(re.match(reads_a_list, text) for text in texts):
        raise NotLookOnly
    paths = []
    for before, word in zip(["", *texts], words, strict=False):
        if word.expansion and not _is_safe_to_expand(before, word):
            raise NotLookOnly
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
