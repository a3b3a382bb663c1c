"""Files that setup and check commands leave in a worktree. They are no part of the agent's change."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from app.system.data_folder import write_private


@dataclass(frozen=True)
class Leftovers:
    folder: Path
    ledger: Path

    def names(self) -> set[str]:
        """One that has been written to since is the agent's."""
        noted = json.loads(self.ledger.read_bytes()) if self.ledger.exists() else {}
        return {name for name, stamp in self._stamps(noted) if stamp == noted[name]}

    @contextmanager
    def noting(self, untracked: Callable[[], set[str]]) -> Iterator[None]:
        agents_own = untracked() - self.names()
        try:
            yield
        finally:
            write_private(self.ledger, json.dumps(dict(self._stamps(untracked() - agents_own))))

    def forget(self) -> None:
        self.ledger.unlink(missing_ok=True)

    def _stamps(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            with suppress(OSError):
                found = (self.folder / name).lstat()
                yield name, f"{found.st_size} {found.st_mtime_ns}"
