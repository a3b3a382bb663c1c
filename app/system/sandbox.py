"""The wall that the operating system puts around a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sandbox:
    """All is read-only but temporary space, tool caches and `writable`. The deepest rule wins."""

    writable: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()

    def wrap(self, argv: Sequence[str], *, cwd: Path) -> list[str]:
        """The command inside the wall, or as it is where this machine has none."""
        raise NotImplementedError
