"""Notices a model that makes the same tool call, or the same few in turn, again and again."""

import json
from collections.abc import Sequence

from pydantic_ai.messages import ToolCallPart

from app.agents.builtin.model_errors import TurnFailed

LONGEST_CYCLE = 6
# How many rounds bring a warning, and how many end the turn.
WITH_SAME_RESULTS = (3, 5)
# Results that differ may be progress, or only a test runner's timings.
WITH_ANY_RESULTS = (10, 12)

WARNING = (
    "[You are repeating the same call, and will be stopped if you go on. Do something else, or give your "
    "answer. To wait for something, wait inside one command.]"
)


class RepetitionGuard:
    def __init__(self) -> None:
        self._calls: list[int] = []
        self._calls_with_results: list[int] = []

    def check(self, call: ToolCallPart, result: str) -> str | None:
        """Record a call. Returns a warning for the model, or raises TurnFailed once it has ignored those."""
        identity = (call.tool_name, json.dumps(call.args_as_dict(), sort_keys=True))
        self._calls.append(hash(identity))
        self._calls_with_results.append(hash((identity, result)))
        warning = None
        for seen, (warn_at, stop_at) in (
            (self._calls_with_results, WITH_SAME_RESULTS),
            (self._calls, WITH_ANY_RESULTS),
        ):
            if _ends_in_rounds(seen, stop_at):
                raise TurnFailed(
                    f"the model repeated the same {call.tool_name} call {stop_at} times, despite a warning",
                    "See in the session where it got stuck. Reword the prompt, or choose another model.",
                )
            if _ends_in_rounds(seen, warn_at):
                warning = WARNING
        return warning


def _ends_in_rounds(seen: Sequence[int], rounds: int) -> bool:
    return any(
        list(seen[-length:]) * rounds == seen[-length * rounds :]
        for length in range(1, min(LONGEST_CYCLE, len(seen) // rounds) + 1)
    )
