"""Caches the HTML of cards and rows. They seldom change, and rendering them is most of a page's cost."""

from collections.abc import Callable, Hashable
from functools import lru_cache

from markupsafe import Markup

from app.system.clock import Clock

KEPT = 1024


class FragmentCache:
    """In a template: `{% call cached(key) %}…{% endcall %}`. The key must hold all that the body shows."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entry_for: Callable[..., list[Markup]] = lru_cache(KEPT)(lambda *_: [])

    def __call__(self, *key: Hashable, caller: Callable[[], Markup]) -> Markup:
        # Times are shown in the machine's zone, and as "today" or "yesterday".
        zone = self._clock.zone()
        entry = self._entry_for(zone.key, self._clock.now().astimezone(zone).date(), *key)
        if not entry:
            entry.append(caller())
        return entry[0]
