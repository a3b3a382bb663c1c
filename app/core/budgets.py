"""Daily limits on what runs may use."""

from dataclasses import dataclass

from pydantic import Field

from app.core.fields import OptionalWholeNumber, StrictModel
from app.core.text.formatting import counted


@dataclass(frozen=True)
class Used:
    runs: int = 0
    tokens: int | None = None
    usd: float | None = None


class Budget(StrictModel):
    """The most that may be used in a day, counted from midnight in the machine's zone."""

    runs: OptionalWholeNumber = Field(None, ge=0, le=10**9)
    tokens: OptionalWholeNumber = Field(None, ge=0, le=10**15)
    usd: float | None = Field(None, ge=0, le=10**9)

    def limit_reached(self, used: Used) -> str | None:
        if self.runs is not None and used.runs >= self.runs:
            return counted(self.runs, "run")
        if self.tokens is not None and (used.tokens or 0) >= self.tokens:
            return counted(self.tokens, "token")
        # Sums of cents are inexact in binary: ten runs at $0.10 must reach $1.
        if self.usd is not None and round(used.usd or 0, 8) >= self.usd:
            return f"${self.usd:,.2f}"
        return None
