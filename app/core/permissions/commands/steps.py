"""Follow a command line through its folders, to find the files and hosts of each part."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from app.core.permissions.commands import gh
from app.core.permissions.commands.dangerous_options import git_subcommand
from app.core.permissions.commands.look_only import files_read
from app.core.permissions.commands.options import named
from app.core.permissions.commands.parts import Doubt, Part, Word
from app.core.permissions.paths import NOWHERE, at_home, host_of, lexical

# The names that a wildcard finds from a folder, as `glob.glob(pattern, root_dir=folder)` gives them.
Expand = Callable[[str, Path], list[str]]

MAX_FOLDERS = 8
MAX_MATCHES = 1000

_RUNS_ITS_ARGUMENTS = (
    r"builtin|command|doas|env|eval|exec|find|nice|nohup|setsid|sudo|time|timeout|xargs|\w*sh"
)


@dataclass(frozen=True)
class Step:
    part: Part
    # More than one where an earlier `cd` may or may not have happened.
    folders: frozenset[Path]
    # None unless the program is known only to look.
    looks_at: list[Path] | None

    def redirected(self, *, writes: bool) -> list[Path]:
        targets = [each.target for each in self.part.redirections if each.writes == writes]
        return [NOWHERE if word.doubt else folder / word.text for word in targets for folder in self.folders]

    @property
    def mentioned(self) -> list[Path]:
        """Whatever might be a file, for a program that is not understood."""
        words = (*self.part.words, *self.part.assignments)
        texts = {piece for word in words for piece in (word.text, re.split("[=@]", word.text)[-1])}
        names = [at_home(re.sub(r"^\$(HOME|\{HOME\})", "~", text)) for text in texts]
        return [folder / name for name in names for folder in self.folders]

    @property
    def hosts(self) -> list[str | None]:
        line = " ".join(word.text for word in self.part.words)
        hosts = [host_of(url) for url in re.findall(r"\b(?:https?|ftps?|ssh|git|wss?)://[^\s'\"]+", line)]
        hosts += re.findall(r"(?<!\S)[\w.-]+@([\w.-]+):", line.lower())
        return [*hosts, gh.HOST] if self.part.program == "gh" else hosts

    @property
    def spellings(self) -> list[str]:
        """The ways in which a rule that forbids this command might have been written."""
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


def follow(parts: list[Part], cwd: Path, expand: Expand | None) -> Iterator[Step]:
    folders = frozenset([cwd])
    # In a plain chain, nothing runs after a `cd` that failed or was skipped.
    chained = all(part.joiner in ("&&", "|", "") for part in parts)
    for before, part in zip([Part(), *parts], parts, strict=False):
        # By its bare name only: /usr/bin/cd is a program, and moves no shell.
        if part.words and part.words[0].text in ("cd", "pushd", "popd"):
            reached = _destinations(part, folders)
            yield Step(part, folders, None if part.assignments else list(reached))
            folders = reached if chained and "|" not in (before.joiner, part.joiner) else folders | reached
            folders = folders if len(folders) <= MAX_FOLDERS else frozenset([NOWHERE])
        else:
            yield Step(part, folders, _looks_at(part, folders, expand))


def _destinations(part: Part, folders: frozenset[Path]) -> frozenset[Path]:
    target = part.words[-1]
    if part.program != "cd" or len(part.words) != 2 or target.doubt or target.text[:1] in "-+":
        return frozenset([NOWHERE])
    # A shell takes `link/..` by its spelling first, and by where the link leads if that fails.
    paths = [folder / target.text for folder in folders]
    return frozenset([*paths, *map(lexical, paths)])


def _looks_at(part: Part, folders: frozenset[Path], expand: Expand | None) -> list[Path] | None:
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
        wildcards = [word.text for word in part.words if word.doubt is Doubt.WILDCARD]
        paths += [folder / name for name in dict.fromkeys([".", *names, *wildcards])]
    return paths


def _expanded(word: Word, folder: Path, expand: Expand | None) -> list[Word]:
    """A wildcard may find a link that leads outside, or a file named like an option."""
    if word.doubt is not Doubt.WILDCARD or named(word) or expand is None:
        return [word]
    if not lexical(folder / word.text).is_relative_to(folder):
        return [word]
    names = sorted(expand(word.text, folder)) or [word.text]
    return [Word.literal(name) for name in names] if len(names) <= MAX_MATCHES else [word]
