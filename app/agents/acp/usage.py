"""Turns each agent's way of counting into what was spent since the last report."""

import os
from contextlib import suppress
from typing import Any, TypeVar

from app.agents.acp.calls import dig
from app.agents.acp.profile import Profile
from app.agents.runner import Launch

Number = TypeVar("Number", int, float)


class UsageMeter:
    def __init__(self, profile: Profile, launch: Launch) -> None:
        self._counting = profile.tokens
        # Where the total goes on in the next process, what was already reported must be remembered.
        self._ledger = launch.state / "reported-cost" if profile.cost == "session" else None
        self._tokens = 0
        self._usd = self._recall() if launch.resume else 0.0

    def tokens(self, usage: Any) -> int | None:
        total = dig(usage, "totalTokens")
        # The last call alone would pass for the whole turn, so it counts as unknown.
        if not isinstance(total, int) or self._counting == "last call":
            return None
        before, self._tokens = self._tokens, total
        return _added(before, total) if self._counting == "process" else total

    def usd(self, cost: Any) -> float | None:
        total = dig(cost, "amount")
        if not isinstance(total, int | float) or dig(cost, "currency") != "USD":
            return None
        before, self._usd = self._usd, total
        self._remember()
        return _added(before, total)

    # The agent can write this folder, so the ledger is never followed as a link or waited on as a pipe.

    def _recall(self) -> float:
        with suppress(OSError, ValueError):
            if self._ledger:
                with os.fdopen(os.open(self._ledger, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
                    return float(file.read(32))
        return 0.0

    def _remember(self) -> None:
        with suppress(OSError):
            if self._ledger:
                self._ledger.parent.mkdir(parents=True, exist_ok=True)
                self._ledger.unlink(missing_ok=True)
                with self._ledger.open("x") as file:
                    file.write(repr(self._usd))


def _added(before: Number, total: Number) -> Number:
    # A total that falls has been started afresh.
    return total - before if total >= before else total
