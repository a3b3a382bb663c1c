"""Dawnrun's end of the connection: it makes requests, and answers the agent's."""

import asyncio
import logging
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from acp import RequestError
from acp.connection import Connection

from app.agents.acp.calls import Call, Json, list_at, text_at, value_at
from app.agents.acp.failures import AgentError, failure, load_failure, signed_out
from app.agents.acp.profile import Profile
from app.agents.acp.transcript import Transcript
from app.agents.acp.transport import Diagnostics, PipeTransport
from app.agents.runner import Launch, Supervisor
from app.core.permissions.actions import Action
from app.core.runs.session import Report, Text
from app.core.runs.statuses import RunFailed
from app.core.text.formatting import describe_exit

# How long an agent gets to honour a cancel, and then to save its session and leave.
GRACE_SECONDS = 1.0
# Every waiting run looks this often, so with fifty of them a shorter time would keep a core busy.
HALT_POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


class Halted(Exception):
    """The run was stopped while a request was pending."""


class Client:
    """An ACP client. It reads plain JSON, so that one field outside the schema does not lose a message."""

    def __init__(
        self, profile: Profile, process: subprocess.Popen[bytes], launch: Launch, supervisor: Supervisor
    ) -> None:
        self._profile = profile
        self._process = process
        self._supervisor = supervisor
        self._clock = launch.clock
        self._diagnostics = Diagnostics(self._record_diagnostics)
        self._approvals = ThreadPoolExecutor(1, "approval")
        # Raised from the pending request. In a handler, the connection would log and swallow it.
        self._pending_error: Exception | None = None
        self._is_starting = True
        self.transcript = Transcript(profile, launch, self._record)

    async def connect(self) -> None:
        self._transport = await PipeTransport(self._diagnostics, self._record_update).connect(self._process)
        self._connection = Connection(self._handle, self._transport)

    async def request(self, method: str, **params: Any) -> Json:
        """Sends a request. Raises Halted on a halt, and RunFailed if the agent refuses or dies."""
        self._is_starting &= method != "session/prompt"
        reply = asyncio.create_task(self._connection.send_request(method, params))
        try:
            await self._wait_for(reply, cancels=params["sessionId"] if method == "session/prompt" else None)
            result = reply.result()
        except RequestError as error:
            classify = load_failure if method == "session/load" else failure
            raise classify(self._profile, _agent_error(error), self._now()) from error
        except ConnectionError as error:
            raise await self._exit_failure() from error
        finally:
            reply.cancel()
        return result if isinstance(result, dict) else {}

    def failure(self, message: str) -> RunFailed:
        """Classify an error that the agent gave only as text."""
        return failure(self._profile, AgentError(message), self._now())

    async def close(self) -> None:
        self._transport.close_input()
        await _wait_briefly_until(lambda: self._process.poll() is not None)
        await self._connection.close()
        self._approvals.shutdown(wait=False, cancel_futures=True)
        self._diagnostics.flush()

    async def _wait_for(self, reply: asyncio.Task[Any], *, cancels: str | None) -> None:
        while not (reply.done() or self._is_halted or self._process.poll() is not None):
            await asyncio.wait([reply], timeout=HALT_POLL_SECONDS)
        if self._is_halted and cancels and not reply.done():
            with suppress(ConnectionError):
                await self._connection.send_notification("session/cancel", {"sessionId": cancels})
        if cancels or not self._is_halted:
            await _wait_briefly_until(reply.done)
        if self._is_halted:
            if reply.done() and not reply.exception():
                self.transcript.count_tokens(value_at(reply.result(), "usage"))
            raise self._pending_error or Halted
        if not reply.done():
            raise ConnectionError

    @property
    def _is_halted(self) -> bool:
        return self._supervisor.halt.is_set() or self._pending_error is not None

    def _now(self) -> datetime:
        return self._clock.now().astimezone(self._clock.zone())

    async def _exit_failure(self) -> RunFailed:
        await _wait_briefly_until(
            lambda: self._process.poll() is not None and self._transport.draining.done()
        )
        code = self._process.poll()
        what = "closed its output" if code is None else describe_exit(code)
        tail = self._diagnostics.tail.strip()
        return self.failure(f"it {what}" + (f", saying: {tail}" if tail else ""))

    def _record_diagnostics(self, report: Text) -> None:
        self._record(report)
        prompt = self._profile.sign_in_prompt
        if self._is_starting and prompt and re.search(prompt, report.text):
            self._pending_error = self._pending_error or signed_out(
                self._profile, "it asked for an authorization code"
            )

    def _record(self, report: Report) -> None:
        try:
            self._supervisor.record(report)
        except Exception as error:
            self._pending_error = self._pending_error or error

    def _record_update(self, update: Json) -> None:
        try:
            self.transcript.record_update(update)
        except Exception:
            log.exception("An update from %s could not be read.", self._profile.name)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission" and isinstance(value_at(params, "toolCall"), dict):
            return {"outcome": await self._answer(params)}
        if method == "_dawnrun/halted":
            return {"halted": self._is_halted}
        if not is_notification:
            raise RequestError.method_not_found(method)
        return None

    async def _answer(self, request: Json) -> Json:
        turn = self.transcript.turn
        # Never an "always": the agent would remember it, and stop asking.
        options = {
            text_at(each, "kind"): value_at(each, "optionId") for each in list_at(request, "options")[::-1]
        }
        is_allowed = turn is not None and await self._permit(
            self.transcript.merge_permission_request(request["toolCall"])
        )
        choice = options.get("allow_once" if is_allowed else "reject_once")
        if turn and not (is_allowed and choice):
            turn.was_refused = True
        if choice is None or self._is_halted:
            return {"outcome": "cancelled"}
        return {"outcome": "selected", "optionId": choice}

    async def _permit(self, call: Call) -> bool:
        if self._profile.input_arrives_late:
            await _wait_briefly_until(lambda: call.has_started)
        if self._is_halted:
            return False
        action = self.transcript.action_of(call)
        # OpenCode asks twice about a call that leaves the workspace. Once is enough for the user.
        untitled = replace(action, title="")
        if untitled != call.allowed_as and await self._ask_supervisor(action):
            call.allowed_as = untitled
        return untitled == call.allowed_as

    async def _ask_supervisor(self, action: Action) -> bool:
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._approvals, self._supervisor.permit, action)
        except Exception as error:
            self._pending_error = self._pending_error or error
            return False


def _agent_error(error: RequestError) -> AgentError:
    message, data = str(error), error.data
    details = text_at(data) or text_at(data, "details") or text_at(data, "message")
    if details and details not in message:
        message = f"{message}: {details}"
    message = message.removeprefix("Internal error: ")
    kind = text_at(data, "errorKind") or text_at(data, "codexErrorInfo")
    return AgentError(message, error.code, kind, text_at(data, "dawnrunFix"))


async def _wait_briefly_until(condition: Callable[[], bool]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS):
            while not condition():
                await asyncio.sleep(0.01)
