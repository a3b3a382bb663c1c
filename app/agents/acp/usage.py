"""Converts an agent's running totals of tokens and cost into the amounts since its last report."""

import os
from contextlib import suppress
from typing import Any, TypeVar

from app.agents.acp.calls import value_at
from app.agents.acp.profile import Profile
from app.agents.runner import Launch

Number = TypeVar("Number", int, float)


class UsageMeter:
    def __init__(self, profile: Profile, launch: Launch) -> None:
        self._counting = profile.tokens
        # Where the total goes on in the next process, what was already reported must be remembered.
        self._cost_file = launch.state / "reported-cost" if profile.cost == "session" else None
        self._tokens = 0
        self._usd = self._load_cost() if launch.resume else 0.0

    def tokens(self, usage: Any) -> int | None:
        total = value_at(usage, "totalTokens")
        # The last call alone would pass for the whole turn, so it counts as unknown.
        if not isinstance(total, int) or self._counting == "last call":
            return None
        before, self._tokens = self._tokens, total
        return _increase(before, total) if self._counting == "process" else total

    def usd(self, cost: Any) -> float | None:
        total = value_at(cost, "amount")
        if not isinstance(total, int | float) or value_at(cost, "currency") != "USD":
            return None
        before, self._usd = self._usd, total
        self._save_cost()
        return _increase(before, total)

    # The agent can write this folder, so the file is never followed as a link or waited on as a pipe.

    def _load_cost(self) -> float:
        with suppress(OSError, ValueError):
            if self._cost_file:
                with os.fdopen(os.open(self._cost_file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
                    return float(file.read(32))
        return 0.0

    def _save_cost(self) -> None:
        with suppress(OSError):
            if self._cost_file:
                self._cost_file.parent.mkdir(parents=True, exist_ok=True)
                self._cost_file.unlink(missing_ok=True)
                with self._cost_file.open("x") as file:
                    file.write(repr(self._usd))


def _increase(before: Number, total: Number) -> Number:
    # A total that falls has been started afresh.
    return total - before if total >= before else total
