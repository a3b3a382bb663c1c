"""The assistant's turn in progress: its key, its tools, and the one card that it may show the user."""

import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from app.context import Context
from app.core.mcp_servers import StdioServer
from app.core.permissions.actions import Action
from app.core.problems import Conflict
from app.runs.execution import authorize
from app.runs.execution.live import LiveTurn
from app.system.client import ASSISTANT_KEY_VARIABLE, ASSISTANT_TOOLS_SERVER

# Agents give up on a tool after a minute, and a person may take much longer.
TOOL_WAIT_SECONDS = 45.0
CLOSING_NOTICED_SECONDS = 1.0
STILL_WAITING = (
    "Nothing is changed yet: the user has not answered the approval card. It stays open, and takes effect "
    "if they allow it. Don't ask again. Tell them so, and end your turn."
)

Result = TypeVar("Result")
_by_key: dict[str, "AssistantTurn"] = {}


class AssistantTurn:
    def __init__(self, turn: LiveTurn, asking: ThreadPoolExecutor) -> None:
        self.live = turn
        self._asking = asking
        self._card: Future[Any] | None = None
        self._lock = threading.Lock()

    def once_allowed(self, card: Action, change: Callable[[], Result]) -> Result:
        """Makes the change if the user allows the card, also if the agent has stopped waiting by then."""
        with self._lock:
            if self._card and not self._card.done():
                raise Conflict("Another approval card is still waiting for the user. End your turn.")
            self._card = outcome = self._asking.submit(self._ask_and_change, card, change)
        ctx = self.live.ctx
        deadline = ctx.clock.awake() + TOOL_WAIT_SECONDS
        # A request that waited on would hold up the server's shutdown.
        while ctx.clock.awake() < deadline and not ctx.closing():
            if wait([outcome], CLOSING_NOTICED_SECONDS).done:
                return outcome.result()
        raise Conflict(STILL_WAITING)

    def _ask_and_change(self, card: Action, change: Callable[[], Result]) -> Result:
        if not authorize.ask_user(self.live, card):
            raise Conflict("The user did not allow it, so nothing was changed. Ask them what they want.")
        try:
            return change()
        except Exception as problem:
            self.live.transcript.say("failure", str(problem))
            raise


def with_key(ctx: Context, key: str) -> AssistantTurn | None:
    turn = _by_key.get(key)
    return turn if turn and turn.live.ctx is ctx else None


@contextmanager
def tools_for(turn: LiveTurn) -> Iterator[StdioServer]:
    """Yields the assistant's MCP server, with a key for this turn. Leaving waits for any open card."""
    decision = turn.walls.policy.judge_mcp_server(ASSISTANT_TOOLS_SERVER)
    authorize.require(turn, f"MCP server {ASSISTANT_TOOLS_SERVER}", decision)
    key, asking = secrets.token_urlsafe(32), ThreadPoolExecutor(1, "proposal")
    turn.transcript.also_mask([key])
    _by_key[key] = AssistantTurn(turn, asking)
    arguments = ("-P", "-m", "app.mcp.assistant", turn.ctx.url, _setting(turn))
    try:
        yield StdioServer(ASSISTANT_TOOLS_SERVER, sys.executable, arguments, {ASSISTANT_KEY_VARIABLE: key})
    except BaseException:
        turn.control.halt.set()
        raise
    finally:
        del _by_key[key]
        asking.shutdown()


def _setting(turn: LiveTurn) -> str:
    workspace, zone = turn.definition.workspace or "none", turn.ctx.clock.zone()
    return (
        "Dawnrun shows the user an approval card for this call, so don't ask them first. Unless you say "
        f"otherwise, a new automation gets this chat's agent and workspace ({workspace}). "
        f"The time zone is {zone.key}."
    )
