"""Holds off the machine's idle sleep while any run is active."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.system.settings import without_settings

# Each holds for as long as `cat` does, and `cat` ends with its input, also if the server is killed.
_MACOS = ("caffeinate", "-i", "cat")
_LINUX = ("systemd-inhibit", "--what=idle:sleep", "--who=Dawnrun", "--why=A run is active", "cat")


class SleepInhibitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._process: subprocess.Popen[bytes] | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """One process serves all holders. Where it is missing or refused, the block runs all the same."""
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._start()
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders and (process := self._process):
                    self._process = None
                    # Closes its input and reaps it, without keeping the run's record waiting.
                    threading.Thread(target=process.communicate, name="stay-awake", daemon=True).start()

    def _start(self) -> None:
        command = _MACOS if sys.platform == "darwin" else _LINUX
        if not shutil.which(command[0]):
            return
        with suppress(OSError):
            self._process = subprocess.Popen(
                command,
                env=without_settings(os.environ),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # With no terminal, it cannot ask for a password.
                start_new_session=True,
            )


staying_awake = SleepInhibitor().held
