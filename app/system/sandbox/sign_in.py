"""Gives a strict run a copy of its agent's sign-in, and takes back nothing but refreshed tokens."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.core.limits import MIB
from app.core.problems import Unavailable
from app.system.data_folder import write_private
from app.system.sandbox.untrusted_folder import UntrustedFolder

# A refresh may void the old token, so the user's own sessions need the new one soon.
SYNC_SECONDS = 1.0
_TOKEN_FIELD = re.compile(r"(?i)(access|refresh|id)_?token|access|refresh|expir\w+|last_refresh")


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
        with suppress(ValueError):
            return set(_tokens_in(json.loads(self._content or b"")))
        return set()

    def _to_copy(self, original: bytes) -> bytes:
        if not self.only:
            return original
        fields = dict(json.loads(original))
        return json.dumps({key: fields[key] for key in self.only if key in fields}).encode()


@contextmanager
def kept_in_sync(copies: Sequence[SignInCopy]) -> Iterator[None]:
    """The copies exist only during the block."""
    done = threading.Event()

    def sync_until_done() -> None:
        while not done.wait(SYNC_SECONDS):
            _sync(copies)

    _sync(copies)
    (thread := threading.Thread(target=sync_until_done, name="sign-in", daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        _sync(copies)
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


def _tokens_in(fields: Any) -> Iterator[str]:
    for key, value in fields.items() if isinstance(fields, dict) else ():
        if isinstance(value, str) and len(value) >= 16 and re.search(r"(?i)(token|key|access|refresh)$", key):
            yield value
        yield from _tokens_in(value)
