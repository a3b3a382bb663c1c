"""The git commands that only look."""

import re
from collections.abc import Sequence
from posixpath import join

from app.core.permissions.commands.dangerous_options import hazardous_options
from app.core.permissions.commands.options import DoesMore, Options, certain, named
from app.core.permissions.commands.parts import Doubt, Word

_QUIET_OPTIONS = r"--no-pager|-P|--no-optional-locks|--literal-pathspecs|--no-replace-objects"
_QUIET_SETTINGS = r"(?i)core\.pager=(cat)?|color\.\w+=\w+|core\.quotepath=\w+"

# These take hundreds of options, so here the few that do more are listed instead.
_HISTORY = (
    r"blame|cat-file|check-ignore|cherry|count-objects|describe|diff|diff-tree|for-each-ref|grep|log|"
    r"ls-files|ls-tree|merge-base|name-rev|rev-list|rev-parse|shortlog|show|show-ref|status|whatchanged"
)
_SHORT_FILE_OPTIONS = {"blame": r"-[^-L]*S", "grep": r"-[^-e]*f", "ls-files": r"-[^-x]*X"}
_TAKES_TEXT = r"--(after|author|before|committer|date|format|grep|max-count|pretty|since|until)"

# With a name and no `--list`, these two create a branch or a tag.
_LISTING = (
    "color ignore-case list no-color contains= format= merged= no-contains= no-merged= points-at= sort="
)
_LISTS = {
    "branch": Options("ailrv", f"{_LISTING} all remotes show-current verbose"),
    "tag": Options("iln0123456789", _LISTING),
}
_WHOLE_FORMS = (
    r"(--)?version|remote( -v| --verbose| get-url [\w.]+)?|worktree list( --porcelain)?|"
    r"config( --get)? (user\.name|user\.email|remote\.\w+\.url)|symbolic-ref( --short| -q)* [\w/]*HEAD|"
    r"branch( -a| -r)? --(no-)?merged"
)


def git(words: Sequence[Word]) -> list[str]:
    folder, rest = _leading_options(list(words))
    return [folder, *(join(folder, path) for path in _subcommand(rest))]


def _leading_options(words: list[Word]) -> tuple[str, list[Word]]:
    folder = "."
    while len(words) > 1 and words[0].text.startswith("-"):
        option = certain(words.pop(0))
        if option == "-C":
            folder = join(folder, certain(words.pop(0)))
        elif option == "-c" and re.fullmatch(_QUIET_SETTINGS, certain(words[0])):
            words.pop(0)
        elif not re.fullmatch(_QUIET_OPTIONS, option):
            raise DoesMore
    return folder, words


def _subcommand(words: list[Word]) -> list[str]:
    line = " ".join(word.source for word in words)
    if re.fullmatch(_WHOLE_FORMS, line):
        return []
    name = certain(words[0]) if words else ""
    if name in _LISTS:
        found = _LISTS[name].read(words[1:])
        if found.operands and not found.values("l", "list"):
            raise DoesMore
        return []
    if re.fullmatch(_HISTORY, name) or re.match(r"stash (list|show)( |$)|reflog( show( |$)| -|$)", line):
        return _history(name, words[1:])
    raise DoesMore


def _history(name: str, words: list[Word]) -> list[str]:
    """Revisions can't be told from files, so every word counts as a file."""
    texts = [word.text for word in words]
    reads_a_list = _SHORT_FILE_OPTIONS.get(name, r"-[^-GLS]*O")
    if hazardous_options("git", [name, *texts]) or any(re.match(reads_a_list, text) for text in texts):
        raise DoesMore
    paths = []
    for before, word in zip(["", *texts], words, strict=False):
        if word.doubt and not _stays_text(before, word):
            raise DoesMore
        paths.append(word.text)
        if not word.text.startswith("-"):
            paths.append(word.text.partition(":")[2])  # HEAD:path
        elif not re.match(f"{_TAKES_TEXT}=", word.text):
            paths.append(word.text.partition("=")[2])
    return paths


def _stays_text(before: str, word: Word) -> bool:
    if named(word):
        return bool(re.match(f"{_TAKES_TEXT}=", word.start)) and before != "--"
    # With anything after it, an empty variable would leave that to be read as an option or a path.
    return word.doubt is Doubt.RUN_VALUE and bool(re.fullmatch(r"\$\{?\w+\}?", word.text))
