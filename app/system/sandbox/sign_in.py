"""Gives a run a copy of its agent's sign-in, and takes back nothing but refreshed tokens."""

import base64
import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.core.limits import MIB
from app.core.problems import Unavailable
from app.core.runs.statuses import Outage, SignedOut
from app.system.data_folder import write_private
from app.system.untrusted_folder import UntrustedFolder

# A refresh may void the old token, so the user's own sessions need the new one soon.
SYNC_SECONDS = 1.0
# Agents refresh a token some minutes before it expires.
EXPIRES_SOON_SECONDS = 600
# How long other runs wait for a refresh, which an agent may turn out not to need.
REFRESH_SECONDS = 60
_TOKEN_FIELD = re.compile(r"(?i)(access|refresh|id)_?token|access|refresh|expir\w+|last_refresh")
# Copilot's keys are account names, so its tokens are known by how they begin.
_TOKEN = re.compile(r'(?i)(?:(?:token|"access|"refresh)": "|"(?=gh[ou]_|github_pat_))([^"\\]{16,})"')
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])')
# The user has no such file, or one side is half written and is read again at the next look.
_UNREADABLE = (OSError, ValueError, TypeError, RecursionError, Unavailable)

Json = dict[str, Any]

# By the user's file. A refresh token works once, so only one run at a time may be about to use it.
_refreshing: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


def parse_json(text: str) -> Json:
    """Reads an object that may have comments and trailing commas, as agents' files do."""
    return dict(
        json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", _STRING_OR_COMMENT.sub(r"\1", text)).strip() or "{}")
    )


@dataclass
class SignInCopy:
    """A JSON file of the user's, and the run's copy of it."""

    original: Path
    folder: UntrustedFolder
    name: str
    # What the copy holds. Before the turn, take out whatever the run must not have.
    given: Json = field(init=False, default_factory=dict)
    # Whether another process has refreshed the tokens since the copy was made.
    was_overtaken: bool = field(init=False, default=False)
    _users: Json = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        with suppress(*_UNREADABLE):
            self._users, self.given = self.read_original(), self.read_original()

    def read_original(self) -> Json:
        return parse_json(self.original.read_text(encoding="utf-8-sig"))

    def write_original(self, content: Json) -> None:
        write_private(self.original.resolve(), json.dumps(content, indent=2))

    def read_copy(self) -> Json:
        return dict(json.loads(self.folder.read(self.name, limit=MIB) or b""))

    def write_copy(self) -> None:
        self.folder.write(self.name, json.dumps(self.given).encode())

    def remove_copy(self) -> None:
        self.folder.remove(self.name)

    def take_users_tokens(self) -> bool:
        """Returns whether the user's file had newer tokens."""
        if (users := self.read_original()) == self._users:
            return False
        before, self._users = self.given, users
        self.given = _with_new_tokens(before, users)
        return bool(self.given != before)

    def sync(self) -> None:
        """Moves new tokens either way. The user's own win over the run's."""
        if self.take_users_tokens():
            self.was_overtaken = True
            self.write_copy()
        elif (refreshed := _with_new_tokens(self.given, self.read_copy())) != self.given:
            self.write_original(users := _with_new_tokens(self._users, refreshed))
            self._users, self.given = users, refreshed

    def expires_soon(self) -> bool:
        text = json.dumps(self.given)
        times = [int(each) / 1000 for each in re.findall(r'"expir\w+": (\d{13})', text)]
        # Codex's file gives the time only inside its token.
        for claims in re.findall(r'"access_token": "eyJ[\w-]+\.([\w-]+)\.', text):
            with suppress(ValueError, KeyError, TypeError):
                times.append(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"] + 0)
        return any(each < time.time() + EXPIRES_SOON_SECONDS for each in times)


@contextmanager
def kept_in_sync(
    copies: Sequence[SignInCopy], *, mask: Callable[[Iterable[str]], None], halt: threading.Event
) -> Iterator[None]:
    """Makes the copies, which exist only during the block. `mask` is told of each token."""
    copies = [copy for copy in copies if copy.given]
    done, known = threading.Event(), set[str]()
    held = [copy for copy in copies if _wait_for_refresh(copy, halt)]
    held_until = time.monotonic() + REFRESH_SECONDS

    def sync() -> None:
        for copy in copies:
            with suppress(*_UNREADABLE):
                copy.sync()
        if new := set(_TOKEN.findall(json.dumps([copy.given for copy in copies]))) - known:
            known.update(new)
            mask(new)
        is_over = done.is_set() or time.monotonic() > held_until
        for copy in [copy for copy in held if is_over or not copy.expires_soon()]:
            held.remove(copy)
            _refreshing[copy.original].release()

    def sync_until_done() -> None:
        while not done.wait(SYNC_SECONDS):
            sync()

    def stop() -> None:
        done.set()
        if thread.is_alive():
            thread.join()
        sync()

    thread = threading.Thread(target=sync_until_done, name="sign-in", daemon=True)
    try:
        for copy in copies:
            copy.write_copy()
        sync()
        thread.start()
        yield
    except SignedOut as failure:
        # The process that won the race may not have saved its token yet.
        halt.wait(2 * SYNC_SECONDS if copies else 0)
        stop()
        if any(copy.was_overtaken for copy in copies):
            raise Outage(f"Another process refreshed the sign-in at the same moment. {failure}") from None
        raise
    finally:
        stop()
        for copy in copies:
            with suppress(*_UNREADABLE):
                copy.remove_copy()


def _wait_for_refresh(copy: SignInCopy, halt: threading.Event) -> bool:
    """Waits while another run refreshes the tokens. Returns whether this run now holds back the others."""
    give_up_at = time.monotonic() + REFRESH_SECONDS
    while copy.expires_soon() and not halt.is_set() and time.monotonic() < give_up_at:
        has_lock = _refreshing[copy.original].acquire(timeout=SYNC_SECONDS / 4)
        with suppress(*_UNREADABLE):
            copy.take_users_tokens()
        if has_lock:
            return True
    return False


def _with_new_tokens(original: Any, changed: Any) -> Any:
    """Returns the original, with the other's value in each token and expiry field that both have."""
    if not (isinstance(original, dict) and isinstance(changed, dict)):
        return original
    merged = {key: _with_new_tokens(value, changed.get(key)) for key, value in original.items()}
    for key, value in changed.items():
        is_plain = all(isinstance(each, str | int | float) for each in (value, original.get(key)))
        if is_plain and value and _TOKEN_FIELD.fullmatch(key):
            merged[key] = value
    return merged
