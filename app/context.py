"""The settings, database and clock that every use case receives."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from sqlmodel import Session

from app.core.definition import LOCAL_HOST
from app.core.text.secrets import secret_values
from app.store.database import Database
from app.store.journal import Journal
from app.store.opening import open_database
from app.system import secret_store
from app.system.clock import Clock
from app.system.data_folder import DataFolder
from app.system.settings import Settings

STALLED_AFTER_SECONDS = 45


@dataclass
class Heartbeat:
    """Whether the scheduler is alive, for the status bar and /healthz."""

    last_beat: float
    failure: str | None = None
    just_woke: bool = False

    def trouble(self, *, awake: float) -> str | None:
        """Returns why the scheduler is not working, or None if it is."""
        if self.failure:
            return self.failure
        if awake - self.last_beat > STALLED_AFTER_SECONDS:
            return "The scheduler has stalled. Restart Dawnrun; missed slots are then accounted for."
        return None


class Context:
    def __init__(self, settings: Settings, db: Database, clock: Clock) -> None:
        self.settings = settings
        self.db = db
        self.clock = clock
        self.journal = Journal(db)
        self.heartbeat = Heartbeat(clock.awake())
        self.host = LOCAL_HOST
        # Identifies this process on the runs that it takes.
        self.executor = settings.folder.identity()
        # Where the dashboard listens. Empty until it does.
        self.url = ""
        # True once the server is shutting down, so that open streams can end.
        self.closing: Callable[[], bool] = lambda: False

    @property
    def folder(self) -> DataFolder:
        return self.settings.folder

    def secrets(self) -> set[str]:
        """Returns the secrets in the settings, the secret store and the environment, for a `Mask`."""
        stored = secret_store.read_all(self.folder).values()
        return {*self.settings.secret_values(), *stored, *secret_values(os.environ)}

    def wait_until(self, is_done: Callable[[Session], object], topic: str, *, seconds: float) -> bool:
        """Reads the database whenever the topic is signalled. Returns False if the time runs out first."""
        woken, deadline = threading.Event(), self.clock.awake() + seconds
        with self.db.signals.calling(woken.set, on={topic}):
            while (left := deadline - self.clock.awake()) > 0:
                with self.db.read() as tx:
                    if is_done(tx):
                        return True
                self.clock.wait(woken, left)
                woken.clear()
        return False

    def link(self, path: str) -> str:
        """Returns a page's full address, with no token, for a message that may be read elsewhere."""
        return f"{self.settings.public_url or self.url}{path}"


@contextmanager
def open_context(settings: Settings, clock: Clock) -> Iterator[Context]:
    settings.folder.create()
    with closing(open_database(settings, now=clock.now())) as db:
        yield Context(settings, db, clock)
