"""Holds off the machine's idle sleep while any run works."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen

DELAY_SECONDS = 1.0
# The lock lasts while the shell's input is open, so it ends with this process, however that ends.
_SYSTEMD_INHIBIT = ("systemd-inhibit", "--what=idle", "--who=Dawnrun", "--why=A run is at work")
_WAIT = ("/bin/sh", "-c", "echo held; read -r _")


class SleepInhibitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._released = threading.Event()

    def hold(self, holder: object) -> None:
        """Keeps the machine awake until every holder is released, if the system can. It returns at once."""
        with self._lock:
            if not self._holders:
                self._released = threading.Event()
                threading.Thread(target=_stay_awake_until, args=(self._released,), daemon=True).start()
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._released.set()


@contextmanager
def staying_awake() -> Iterator[bool]:
    """Holds off idle sleep during the block, and yields whether that worked."""
    from wakepy import keep

    with ExitStack() as held:
        is_held = held.enter_context(keep.running(on_fail="pass")).active
        # On Linux, wakepy knows only GNOME and the old freedesktop service.
        if not is_held:
            with suppress(OSError):
                inhibitor = Popen([*_SYSTEMD_INHIBIT, *_WAIT], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
                said = held.enter_context(inhibitor).stdout
                is_held = bool(said and said.readline())
        yield is_held


def _stay_awake_until(released: threading.Event) -> None:
    # A short run ends before it matters, and need not share the processor with the import.
    if not released.wait(DELAY_SECONDS):
        with staying_awake():
            released.wait()


SLEEP_INHIBITOR = SleepInhibitor()
