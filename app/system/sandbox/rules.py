"""What a sandboxed process may do with each path."""

import os
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from pathlib import Path


class Access(Enum):
    WRITE = auto()
    READ = auto()
    NONE = auto()
    # Hidden, with an empty folder in its place that can be written.
    EMPTY = auto()


# A folder comes before all that it contains, and in both sandboxes a later rule overrides.
Rules = dict[Path, Access]


def real_rules(groups: Mapping[Access, Iterable[Path]]) -> Rules:
    """Returns rules for the real paths, shallowest first. Of two for one path, the later holds."""
    rules = {Path(os.path.realpath(path)): access for access, paths in groups.items() for path in paths}
    return dict(sorted(rules.items()))


def movable_parents(rules: Rules) -> list[Path]:
    """Writable folders above a protected path: renaming one would move it out from under its rule."""
    parents = {up for path, access in rules.items() if access is not Access.WRITE for up in path.parents}
    return sorted(parent for parent in parents if parent.name and access_to(parent, rules) is Access.WRITE)


def access_to(path: Path, rules: Rules) -> Access:
    return next((rules[nearest] for nearest in (path, *path.parents) if nearest in rules), Access.READ)


def is_hidden(path: Path, rules: Rules) -> bool:
    return access_to(path, rules) in (Access.NONE, Access.EMPTY)
