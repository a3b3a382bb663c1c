"""Chooses what of a long conversation is sent, so that it fits the model's context window."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart

from app.core.text.formatting import head_and_tail

# The rest of the window is left for the answer.
USABLE_SHARE = 0.8
# Low for prose and about right for code. A server's own count corrects it.
CHARACTERS_PER_TOKEN = 3
SHORTEST_RESULT = 400


class ContextWindow:
    """The messages to send. The stored history stays whole, and prompts are never cut."""

    def __init__(self, tokens: int | None) -> None:
        self._usable_tokens = int(tokens * USABLE_SHARE) if tokens else None
        # In characters. None until the window's size is known or the server refuses a request.
        self._room = self._usable_tokens and self._usable_tokens * CHARACTERS_PER_TOKEN
        self._seen = 0
        self.messages: list[ModelMessage] = []
        self.has_dropped_steps = False

    def update(self, history: Sequence[ModelMessage]) -> bool:
        """Takes in the history's new messages, and returns whether anything had to be cut."""
        self.messages += history[self._seen :]
        self._seen = len(history)
        if self._room is None or _size(self.messages) <= self._room:
            return False
        # Well below the limit, since each cut makes the server read the conversation afresh.
        return self._shrink_to(self._share_of(self._room, 2 / 3))

    def note_input_tokens(self, tokens: int) -> None:
        """Corrects the estimate by what the server counted for `messages`."""
        if self._usable_tokens and tokens > self._usable_tokens:
            self._room = _size(self.messages) * self._usable_tokens // tokens

    def shrink_after_overflow(self) -> bool:
        """Cuts `messages` after the server refused them as too long. Returns False if none can be cut."""
        size = _size(self.messages)
        self._room = self._share_of(size, 3 / 4)
        return self._shrink_to(self._share_of(size, 1 / 2))

    def _share_of(self, size: int, share: float) -> int:
        """Returns the size of the prompts whole, plus this share of the rest of `size`."""
        prompts = _size(
            [each for each in self.messages if isinstance(each, ModelRequest) and not _results(each)]
        )
        return prompts + int((size - prompts) * share)

    def _shrink_to(self, target: int) -> bool:
        """Cuts old results first, then drops old steps, and only then cuts the newest results."""
        before = _size(self.messages)
        for index in range(len(self.messages) - 1):
            if _size(self.messages) > target:
                self._cut_results(index, SHORTEST_RESULT)
        # A long result may claim only half of the room, so that it does not push out every earlier step.
        newest = _results(self.messages[-1])
        reserved = min(sum(len(str(result.content)) for result in newest), target // 2)
        while self._size_without(newest) + reserved > target and self._drop_oldest_step():
            self.has_dropped_steps = True
        if newest and _size(self.messages) > target:
            self._cut_results(-1, max(SHORTEST_RESULT, (target - self._size_without(newest)) // len(newest)))
        return _size(self.messages) < before

    def _size_without(self, results: Sequence[ToolReturnPart]) -> int:
        return _size(self.messages) - sum(len(str(result.content)) for result in results)

    def _cut_results(self, index: int, length: int) -> None:
        def cut(text: str) -> str:
            # The margin is for the marker, so that a result which has been cut is not cut again.
            return head_and_tail(text, length - 50) if len(text) > length else text

        if results := _results(self.messages[index]):
            self.messages[index] = ModelRequest(
                [replace(each, content=cut(str(each.content))) for each in results]
            )

    def _drop_oldest_step(self) -> bool:
        """Drops a response with its results, which providers want as a pair. The newest always stays."""
        responses = [index for index, each in enumerate(self.messages) if isinstance(each, ModelResponse)]
        if len(responses) < 2:
            return False
        oldest = responses[0]
        del self.messages[oldest : oldest + (2 if _results(self.messages[oldest + 1]) else 1)]
        return True


def _results(message: ModelMessage) -> list[ToolReturnPart]:
    return [part for part in message.parts if isinstance(part, ToolReturnPart)]


def _size(messages: Sequence[ModelMessage]) -> int:
    return sum(
        len(str(part.args if isinstance(part, ToolCallPart) else getattr(part, "content", "")))
        for message in messages
        for part in message.parts
    )
