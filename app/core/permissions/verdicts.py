"""The answer to a request for permission."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    REFUSE = "refuse"


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    by: Literal["level", "allow-list", "policy", "sandbox"]
    why: str


def strictest(*decisions: Decision) -> Decision:
    """Returns the strictest decision, or the first of several that are equally strict."""
    return max(decisions, key=lambda decision: list(Verdict).index(decision.verdict))
