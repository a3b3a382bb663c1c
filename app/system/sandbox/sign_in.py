"""Gives a strict run a copy of its agent's sign-in, and takes back nothing but refreshed tokens."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.core.limits import MIB
from app.core.problems import Unavailable
from app.system.data_folder import write_private
from app.system.untrusted_folder import UntrustedFolder

# A refresh may void the old token, so the user's own sessions need the new one soon.
SYNC_SECONDS = 1.0
_TOKEN_FIELD = re.compile(r"(?i)(access|refresh|id)_?token|access|refresh|expir\w+|last_refresh")
# Read as text, since some of these files have comments. Copilot's keys are account names.
_TOKEN = re.compile(r'(?i)(?:(?:token|key|access|refresh)"\s*:\s*"|"(?=gh[ou]_|github_pat_))([^"\\]{16,})"')


@dataclass
class SignInCopy:
    original: Path
    folder: UntrustedFolder
    name: str
    # For a file that holds more than the sign-in: the only keys to copy. Nothing is taken back then.
    only: tuple[str, ...] = ()
    # As the two last agreed.
    _content: bytes | None = None

    def sync(self) -> None:
        """The user's own newer sign-in wins over the run's."""
        original = self.original.read_bytes()
        if original != self._content:
            self.folder.write(self.name, self._to_copy(original))
            self._content = original
        elif not self.only and (copy := self.folder.read(self.name, limit=MIB)) not in (None, original):
            before = json.loads(original)
            if (after := with_new_tokens(before, json.loads(copy or b""))) != before:
                write_private(self.original.resolve(), text := json.dumps(after, indent=2))
                self._content = text.encode()

    def tokens(self) -> set[str]:
        return set(_TOKEN.findall((self._content or b"").decode(errors="replace")))

    def _to_copy(self, original: bytes) -> bytes:
        if not self.only:
            return original
        fields = dict(json.loads(original))
        return json.dumps({key: fields[key] for key in self.only if key in fields}).encode()


@contextmanager
def kept_in_sync(copies: Sequence[SignInCopy], *, mask: Callable[[Iterable[str]], None]) -> Iterator[None]:
    """The copies exist only during the block. `mask` is told of each token."""
    done = threading.Event()
    known: set[str] = set()

    def sync() -> None:
        _sync(copies)
        if new := {token for copy in copies for token in copy.tokens()} - known:
            known.update(new)
            mask(new)

    def sync_until_done() -> None:
        while not done.wait(SYNC_SECONDS):
            sync()

    sync()
    (thread := threading.Thread(target=sync_until_done, name="sign-in", daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        sync()
        for copy in copies:
            with suppress(OSError):
                copy.folder.remove(copy.name)


def with_new_tokens(original: Any, changed: Any) -> Any:
    """The original, with the other's value in each token and expiry field that both have."""
    if not (isinstance(original, dict) and isinstance(changed, dict)):
        return original
    merged = {key: with_new_tokens(value, changed.get(key)) for key, value in original.items()}
    for key, value in changed.items():
        is_plain = all(isinstance(each, str | int | float) for each in (value, original.get(key)))
        if is_plain and value and _TOKEN_FIELD.fullmatch(key):
            merged[key] = value
    return merged


def _sync(copies: Sequence[SignInCopy]) -> None:
    for copy in copies:
        # The user has no such file, or one side is half written and is read again at the next look.
        with suppress(OSError, ValueError, TypeError, RecursionError, Unavailable):
            copy.sync()
