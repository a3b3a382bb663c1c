"""Dawnrun's end of the Agent Client Protocol: it makes requests, and answers the agent's."""

import codecs
import json
import logging
import math
import os
import re
import selectors
import subprocess
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from app.agents.acp.calls import Call, Json, list_at, text_at, value_at
from app.agents.acp.failures import AgentError, failure, load_failure, signed_out
from app.agents.acp.profile import Profile
from app.agents.acp.transcript import Transcript
from app.agents.launch import Launch, Supervisor
from app.core.limits import KIB, MIB
from app.core.permissions.actions import Action
from app.core.runs.session import Report, Text
from app.core.runs.statuses import RunFailed
from app.core.text.formatting import Excerpt, describe_exit

START_SECONDS = 120
# How long an agent gets to honour a cancel, and then to save its session and leave.
GRACE_SECONDS = 1.0
# Every waiting run looks this often, so with fifty of them a shorter time would keep a core busy.
HALT_POLL_SECONDS = 0.25
METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}

log = logging.getLogger(__name__)
LONGEST_LINE = 32 * MIB
KEPT_AT_EACH_END = 64 * KIB
LAST_CHARACTERS = 600


class Halted(Exception):
    """The run was stopped, or the agent took too long to start, while a request was pending."""


class Client:
    """Works on the run's thread, on plain JSON: the protocol's SDK would lose a message for one odd field."""

    def __init__(
        self, profile: Profile, process: subprocess.Popen[bytes], launch: Launch, supervisor: Supervisor
    ) -> None:
        self._profile, self._process, self._supervisor = profile, process, supervisor
        self._clock = launch.clock
        self._pipes = Pipes(process, self._record_stray)
        # The agent's output is still read while the user is asked.
        self._approvals = ThreadPoolExecutor(1, "approval")
        # The supervisor's own, which ends the turn as a halt does and is then raised.
        self._pending_error: Exception | None = None
        self._start_by = time.monotonic() + START_SECONDS
        self._request_id = 0
        self._reply: Json = {}
        self.transcript = Transcript(profile, launch, self._record)

    def request(self, method: str, **params: Any) -> Json:
        """Sends a request. Raises Halted on a halt, and RunFailed if the agent refuses or dies."""
        if is_prompt := method == "session/prompt":
            self._start_by = math.inf
        self._request_id, self._reply = self._request_id + 1, {}
        self._pipes.send(id=self._request_id, method=method, params=params)
        while self._may_reply and not (self._reply or self._is_halted):
            self._handle(self._pipes.receive(HALT_POLL_SECONDS))
        if self._is_halted:
            if is_prompt:
                self._cancel(params["sessionId"])
            raise self._pending_error or Halted
        self._read_briefly_until(lambda: self._reply or self._has_ended())
        if not self._reply:
            code, said = self._process.poll(), self._pipes.last_words
            what = "closed its output" if code is None else describe_exit(code)
            raise self.failure(AgentError(f"it {what}" + (f", saying: {said}" if said else "")))
        if error := self._reply.get("error"):
            raise self.failure(_agent_error(error), is_of_loading=method == "session/load")
        return result if isinstance(result := self._reply.get("result"), dict) else {}

    def failure(self, error: AgentError, *, is_of_loading: bool = False) -> RunFailed:
        now = self._clock.now().astimezone(self._clock.zone())
        return (load_failure if is_of_loading else failure)(self._profile, error, now)

    def close(self) -> None:
        self._pipes.close_input()
        self._read_briefly_until(self._has_ended)
        self._approvals.shutdown(wait=False, cancel_futures=True)
        self._pipes.flush_stray()

    @property
    def _is_halted(self) -> bool:
        return (
            self._supervisor.halt.is_set() or bool(self._pending_error) or time.monotonic() > self._start_by
        )

    @property
    def _may_reply(self) -> bool:
        return self._process.poll() is None and self._pipes.has_output

    def _has_ended(self) -> bool:
        return self._process.poll() is not None and self._pipes.is_drained

    def _cancel(self, session_id: str) -> None:
        if not self._reply:
            self._pipes.send(method="session/cancel", params={"sessionId": session_id})
        self._read_briefly_until(lambda: self._reply)
        self.transcript.count_tokens(value_at(self._reply, "result", "usage"))

    def _read_briefly_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while not condition() and time.monotonic() < deadline:
            self._handle(self._pipes.receive(0.01))

    def _handle(self, message: Json | None) -> None:
        match message:
            case {"method": "session/update", "params": {"update": dict(update)}}:
                try:
                    self.transcript.record_update(update)
                except Exception:
                    log.exception("An update from %s could not be read.", self._profile.name)
            case {"method": "session/request_permission", "id": id, "params": {"toolCall": dict()} as params}:
                self._take_permission_request(id, params)
            case {"method": "_dawnrun/halted", "id": id}:
                self._pipes.send(id=id, result={"halted": self._is_halted})
            case {"method": _, "id": id}:
                self._pipes.send(id=id, error=METHOD_NOT_FOUND)
            case {"id": self._request_id}:
                self._reply = message or {}

    def _take_permission_request(self, id: object, request: Json) -> None:
        # Never an "always": the agent would remember it, and stop asking.
        options = {
            text_at(each, "kind"): value_at(each, "optionId") for each in list_at(request, "options")[::-1]
        }
        turn, call = self.transcript.turn, self.transcript.merge_permission_request(request["toolCall"])
        if self._profile.input_arrives_late:
            self._read_briefly_until(lambda: call.has_started)
        action = self.transcript.action_of(call)

        def answer() -> None:
            is_allowed = turn is not None and self._permit(call, action)
            choice = options.get("allow_once" if is_allowed else "reject_once")
            if turn and not (is_allowed and choice):
                turn.was_refused = True
            is_chosen = choice is not None and not self._is_halted
            outcome = {"outcome": "selected", "optionId": choice} if is_chosen else {"outcome": "cancelled"}
            self._pipes.send(id=id, result={"outcome": outcome})

        self._approvals.submit(answer)

    def _permit(self, call: Call, action: Action) -> bool:
        # OpenCode asks twice about a call that leaves the workspace. Once is enough for the user.
        untitled = replace(action, title="")
        try:
            if untitled != call.allowed_as and not self._is_halted and self._supervisor.permit(action):
                call.allowed_as = untitled
        except Exception as error:
            self._pending_error = self._pending_error or error
        return untitled == call.allowed_as

    def _record_stray(self, text: str) -> None:
        self._record(Text("stderr", text))
        prompt = self._profile.sign_in_prompt
        if self._start_by < math.inf and prompt and re.search(prompt, text):
            waiting = signed_out(self._profile, "it asked for an authorization code")
            self._pending_error = self._pending_error or waiting

    def _record(self, report: Report) -> None:
        try:
            self._supervisor.record(report)
        except Exception as error:
            self._pending_error = self._pending_error or error


def _agent_error(error: Json) -> AgentError:
    message, data = text_at(error, "message") or "Error", value_at(error, "data")
    details = text_at(data) or text_at(data, "details") or text_at(data, "message")
    if details and details not in message:
        message = f"{message}: {details}"
    message = message.removeprefix("Internal error: ")
    kind = text_at(data, "errorKind") or text_at(data, "codexErrorInfo")
    return AgentError(message, value_at(error, "code"), kind, text_at(data, "dawnrunFix"))


class Pipes:
    """An agent's three streams.

    Of stderr and stray output, `on_stray` gets the start as it comes, and an excerpt of the rest last.
    """

    def __init__(self, process: subprocess.Popen[bytes], on_stray: Callable[[str], None]) -> None:
        assert process.stdin and process.stdout and process.stderr
        # An agent may be slow to read, so a thread writes. It alone closes that pipe.
        self._stdin, process.stdin = process.stdin, None
        self._writer = ThreadPoolExecutor(1, "agent-input")
        self._selector = selectors.PollSelector()
        self._selector.register(process.stdout, selectors.EVENT_READ, self._read_stdout)
        self._selector.register(process.stderr, selectors.EVENT_READ, self._read_stderr)
        self._stdout = process.stdout
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished_line = bytearray()
        self._lines: deque[bytearray] = deque()
        self._on_stray, self._room_for_stray = on_stray, KEPT_AT_EACH_END
        self._later_stray = Excerpt(each_end=KEPT_AT_EACH_END // 2)
        self._latest_stray = ""

    @property
    def last_words(self) -> str:
        """The end of the stray output. It starts at a whole word, as half a secret would pass the mask."""
        is_cut = len(self._latest_stray) == LAST_CHARACTERS
        return (re.sub(r"^\S*", "", self._latest_stray) if is_cut else self._latest_stray).strip()

    @property
    def has_output(self) -> bool:
        """Whether a message may still come."""
        return bool(self._lines) or self._stdout in self._selector.get_map()

    @property
    def is_drained(self) -> bool:
        return not (self._lines or self._selector.get_map())

    def send(self, **message: object) -> None:
        """Sends a message from any thread, without waiting. An agent that has gone never gets it."""
        with suppress(RuntimeError):
            self._writer.submit(self._stdin.write, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._writer.submit(self._stdin.flush)

    def receive(self, seconds: float) -> Json | None:
        """Returns the next message, or None if there is none yet. It waits for `seconds` at most."""
        for ready, _ in () if self._lines else self._selector.select(seconds):
            ready.data(data := os.read(ready.fd, 64 * KIB))
            if not data:
                self._selector.unregister(ready.fd)
        if not self._lines:
            return None
        line = self._lines.popleft().decode(errors="replace")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                return message
        self._record_stray(f"{line}\n")
        return None

    def close_input(self) -> None:
        self._writer.submit(self._stdin.close)
        self._writer.shutdown(wait=False)

    def flush_stray(self) -> None:
        if rest := str(self._later_stray):
            self._on_stray(rest)

    def _read_stdout(self, data: bytes) -> None:
        # The end of the output ends its last line.
        self._unfinished_line += (data := data or b"\n")
        if b"\n" in data:
            *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
            self._lines += filter(None, lines)
        elif len(self._unfinished_line) > LONGEST_LINE:
            self._unfinished_line.clear()
            self._record_stray(f"[A line of more than {LONGEST_LINE // MIB} MiB was dropped.]\n")

    def _read_stderr(self, data: bytes) -> None:
        self._record_stray(self._decoder.decode(data))

    def _record_stray(self, text: str) -> None:
        self._latest_stray = (self._latest_stray + text)[-LAST_CHARACTERS:]
        now, later = text[: self._room_for_stray], text[self._room_for_stray :]
        self._room_for_stray -= len(now)
        self._later_stray.add(later)
        if now:
            self._on_stray(now)
