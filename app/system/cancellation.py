"""Lets a stop or a time limit end blocking calls that know nothing of the run that makes them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

POLL_SECONDS = 0.1

_checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


@contextmanager
def cancelled_by(raise_if_cancelled: Callable[[], None]) -> Iterator[None]:
    """Has every `checkpoint` in this block, on this thread, call the given function."""
    token = _checkpoint.set(raise_if_cancelled)
    try:
        yield
    finally:
        _checkpoint.reset(token)


def checkpoint() -> None:
    _checkpoint.get()()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Holds a lock for the block. The wait for it can be cancelled."""
    while not lock.acquire(timeout=POLL_SECONDS):
        checkpoint()
    try:
        yield
    finally:
        lock.release()


def give_up_after(seconds: float) -> AbstractContextManager[None]:
    """Has a `checkpoint` in this block raise TimeoutError after so long, and ignore other cancellations."""
    deadline = time.monotonic() + seconds

    def raise_if_late() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    return cancelled_by(raise_if_late)


@contextmanager
def set_after(seconds: float, halt: threading.Event) -> Iterator[threading.Event]:
    """Sets the event if the block takes so long."""
    (limit := threading.Timer(seconds, halt.set)).start()
    try:
        yield halt
    finally:
        limit.cancel()
