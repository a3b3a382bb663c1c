"""The account on GitHub that Dawnrun acts as."""

from dataclasses import dataclass
from typing import Literal

TokenSource = Literal["settings", "environment", "gh"]


@dataclass(frozen=True)
class Account:
    url: str
    # None where there is no token.
    token_from: TokenSource | None
    login: str | None = None
    # Why GitHub did not name the account.
    problem: str | None = None
