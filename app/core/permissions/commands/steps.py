"""Finds the folders, files and hosts of each part of a command line, following its `cd` commands."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from app.core.permissions.commands.git import GH_HOST
from app.core.permissions.commands.look_only import files_read
from app.core.permissions.commands.options import git_subcommand, is_option_with_value
from app.core.permissions.commands.shell import Expansion, Part, Word
from app.core.permissions.paths import UNKNOWN_PATH, expand_home, host_of, normalize

# Returns the names that a wildcard matches in a folder, as `glob.glob(pattern, root_dir=folder)` does.
Expand = Callable[[str, Path], list[str]]

MAX_FOLDERS = 8
MAX_MATCHES = 1000

_RUNS_ITS_ARGUMENTS = (
    r"builtin|command|doas|env|eval|exec|find|nice|nohup|setsid|sudo|time|timeout|xargs|\w*sh"
)


@dataclass(frozen=True)
class Step:
    """One part of a command line, with the folders that it may run in."""

    part: Part
    # There are several where an earlier `cd` may or may not have happened.
    folders: frozenset[Path]
    # None unless the command is look-only.
    paths_read: list[Path] | None

    def redirection_targets(self, *, writes: bool) -> list[Path]:
        targets = [each.target for each in self.part.redirections if each.writes == writes]
        return [
            UNKNOWN_PATH if word.expansion else folder / word.text
            for word in targets
            for folder in self.folders
        ]

    @property
    def possible_paths(self) -> list[Path]:
        """Every argument taken as a path, for a program whose options are not known."""
        words = (*self.part.words, *self.part.assignments)
        texts = {piece for word in words for piece in (word.text, re.split("[=@]", word.text)[-1])}
        names = [expand_home(re.sub(r"^\$(HOME|\{HOME\})", "~", text)) for text in texts]
        return [folder / name for name in names for folder in self.folders]

    @property
    def hosts(self) -> list[str | None]:
        line = " ".join(word.text for word in self.part.words)
        hosts = [host_of(url) for url in re.findall(r"\b(?:https?|ftps?|ssh|git|wss?)://[^\s'\"]+", line)]
        hosts += re.findall(r"(?<!\S)[\w.-]+@([\w.-]+):", line.lower())
        return [*hosts, GH_HOST] if self.part.program == "gh" else hosts

    @property
    def spellings(self) -> list[str]:
        """The forms of this command that a rule which forbids it is matched against."""
        texts = [word.text for word in self.part.words]
        wrapped = texts and re.fullmatch(_RUNS_ITS_ARGUMENTS, Path(texts[0]).name)
        found = [self.part.source]
        for start in range(len(texts) if wrapped else min(len(texts), 1)):
            head, *rest = texts[start:]
            name = head if " " in head else Path(head).name
            found.append(" ".join([name, *rest]))
            if name == "git":
                found.append(" ".join([name, *git_subcommand(rest)]))
        return found


def steps_of(parts: list[Part], cwd: Path, expand: Expand | None) -> Iterator[Step]:
    folders = frozenset([cwd])
    # In a plain chain, nothing runs after a `cd` that failed or was skipped.
    chained = all(part.separator in ("&&", "|", "") for part in parts)
    for before, part in zip([Part(), *parts], parts, strict=False):
        # Only the bare name counts: /usr/bin/cd is a program, and does not change the shell's folder.
        if part.words and part.words[0].text in ("cd", "pushd", "popd"):
            reached = _destinations(part, folders)
            yield Step(part, folders, None if part.assignments else list(reached))
            folders = (
                reached if chained and "|" not in (before.separator, part.separator) else folders | reached
            )
            folders = folders if len(folders) <= MAX_FOLDERS else frozenset([UNKNOWN_PATH])
        else:
            yield Step(part, folders, _paths_read(part, folders, expand))


def _destinations(part: Part, folders: frozenset[Path]) -> frozenset[Path]:
    target = part.words[-1]
    if part.program != "cd" or len(part.words) != 2 or target.expansion or target.text[:1] in "-+":
        return frozenset([UNKNOWN_PATH])
    # A shell first resolves `link/..` as text, and follows the link if that fails.
    paths = [folder / target.text for folder in folders]
    return frozenset([*paths, *map(normalize, paths)])


def _paths_read(part: Part, folders: frozenset[Path], expand: Expand | None) -> list[Path] | None:
    if part.assignments:
        return None
    if not part.words:
        return []
    paths = []
    for folder in folders:
        arguments = [each for word in part.words[1:] for each in _expanded(word, folder, expand)]
        names = files_read(part.program, arguments)
        if names is None:
            return None
        wildcards = [word.text for word in part.words if word.expansion is Expansion.WILDCARD]
        paths += [folder / name for name in dict.fromkeys([".", *names, *wildcards])]
    return paths


def _expanded(word: Word, folder: Path, expand: Expand | None) -> list[Word]:
    """Expands a wildcard, since it may match a link that leads outside, or a file named like an option."""
    if word.expansion is not Expansion.WILDCARD or is_option_with_value(word) or expand is None:
        return [word]
    if not normalize(folder / word.text).is_relative_to(folder):
        return [word]
    names = sorted(expand(word.text, folder)) or [word.text]
    return [Word.literal(name) for name in names] if len(names) <= MAX_MATCHES else [word]
