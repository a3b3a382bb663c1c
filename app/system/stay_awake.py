"""Holds off the machine's idle sleep while any run works."""

import threading

DELAY_SECONDS = 1.0


class SleepInhibitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._released = threading.Event()

    def hold(self, holder: object) -> None:
        """Returns at once. Where the system has no way to stay awake, nothing happens."""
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


def _stay_awake_until(released: threading.Event) -> None:
    # A short run ends before it matters, and need not share the processor with the import.
    if not released.wait(DELAY_SECONDS):
        from wakepy import keep

        with keep.running(on_fail="pass"):
            released.wait()


SLEEP_INHIBITOR = SleepInhibitor()
