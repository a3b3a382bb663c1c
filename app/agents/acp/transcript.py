"""Converts an agent's session updates into Dawnrun's reports."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from app.agents.acp.calls import Call, Json, as_json, list_at, text_at, value_at
from app.agents.acp.profile import Profile
from app.agents.launch import Launch
from app.core.limits import KIB
from app.core.permissions.actions import Action
from app.core.runs.session import Plan, PlanStep, Report, Spend, Text, ToolCall, ToolStatus
from app.core.text.formatting import Excerpt
from app.system.untrusted_folder import UntrustedFolder

COST_FILE = "reported-cost"
ENDINGS: dict[str | None, ToolStatus] = {"completed": "completed", "failed": "failed"}


@dataclass
class Turn:
    answer: Excerpt = field(default_factory=lambda: Excerpt(each_end=256 * KIB))
    # The last piece of text, if it reads as the agent's own report of a failure.
    error_text: str | None = None
    used_tools: bool = False
    was_refused: bool = False

    def note_tool_call(self) -> None:
        self.answer, self.error_text, self.used_tools = Turn().answer, None, True


class Transcript:
    def __init__(self, profile: Profile, launch: Launch, record: Callable[[Report], None]) -> None:
        self._profile = profile
        self._servers = [server.name for server in launch.mcp_servers]
        # Where its running cost goes on in the next process, what was reported must be remembered.
        self._state = UntrustedFolder(launch.state) if profile.cost == "session" else None
        self._usd = 0.0
        if self._state and launch.resume:
            with suppress(ValueError):
                self._usd = float(self._state.read(COST_FILE, limit=32) or 0)
        self._record = record
        self._calls: dict[str, Call] = {}
        # None between turns, when all that comes is the replay of a loaded session.
        self.turn: Turn | None = None

    def begin_turn(self) -> Turn:
        self.turn = Turn()
        return self.turn

    def end_turn(self) -> None:
        for call in self._calls.values():
            if call.shown and call.shown.status == "running":
                self._show(call, "failed")
        self._calls.clear()
        self.turn = None

    def record_update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind == "usage_update":
            usd = self._added_cost(update.get("cost"))
            if self.turn:
                self.count_tokens(value_at(update, "_meta", "dawnrunStep"), usd=usd)
        elif self.turn is None:
            return
        elif kind == "agent_message_chunk" and (text := text_at(update, "content", "text")):
            if value_at(update, "_meta", "dawnrunNotice"):
                # The built-in agent is about to ask its model again, so what came before is no answer.
                self.turn.answer = Turn().answer
                self._record(Text("notice", text))
            else:
                self._record_message(self.turn, text, is_from_model=bool(update.get("messageId")))
        elif kind == "agent_thought_chunk" and (text := text_at(update, "content", "text")):
            self._record(Text("thought", text))
        elif kind in ("tool_call", "tool_call_update"):
            self._record_call_update(self.turn, update)
        elif kind == "plan":
            self._record(Plan(tuple(map(_plan_step, list_at(update, "entries")))))

    def merge_permission_request(self, fields: Json) -> Call:
        call_id = str(fields.get("toolCallId"))
        # An agent may use one id for all of its requests, so only an announced call keeps earlier details.
        call = self._calls.get(call_id) or Call(call_id)
        call.asked = fields
        call.merge(fields)
        if call.shown:
            self._show(call, "running")
        if self.turn:
            self.turn.note_tool_call()
        return call

    def action_of(self, call: Call) -> Action:
        return self._profile.action(call, self._servers)

    def count_tokens(self, usage: Any, *, usd: float = 0) -> int:
        """Reports what was spent, and returns the tokens, or 0 if they are unknown."""
        total = value_at(usage, "totalTokens")
        tokens = total if isinstance(total, int) and self._profile.counts_tokens else 0
        if tokens or usd:
            self._record(Spend(tokens or None, usd or None))
        return tokens

    def _added_cost(self, cost: Any) -> float:
        """Converts the agent's running total into the amount since its last report."""
        total = value_at(cost, "amount")
        if not isinstance(total, int | float) or value_at(cost, "currency") != "USD":
            return 0
        before, self._usd = self._usd, total
        if self._state:
            with suppress(OSError):
                self._state.write(COST_FILE, repr(total).encode())
        # A total that falls has been started afresh.
        return total - before if total >= before else total

    def _record_message(self, turn: Turn, text: str, *, is_from_model: bool) -> None:
        def begins_like(pattern: str | None) -> bool:
            return not is_from_model and pattern is not None and bool(re.match(pattern, text))

        if begins_like(self._profile.notice):
            self._record(Text("notice", text.strip()))
            return
        if text.strip():
            turn.error_text = text if begins_like(self._profile.failure) else None
        turn.answer.add(text)
        self._record(Text("message", text))

    def _record_call_update(self, turn: Turn, update: Json) -> None:
        call_id = str(update.get("toolCallId"))
        is_announcement = update["sessionUpdate"] == "tool_call"
        call = self._calls.get(call_id)
        if call is None or (is_announcement and call.latest.get("status") in ENDINGS):
            call = self._calls[call_id] = Call(call_id, update if is_announcement else {})
            turn.note_tool_call()
        call.merge(update)
        if whole := _output_in(update):
            call.output = Excerpt(whole)
        call.output.add(text_at(update, "_meta", "terminal_output_delta", "data") or "")
        self._show(call, ENDINGS.get(text_at(call.latest, "status"), "running"))

    def _show(self, call: Call, status: ToolStatus) -> None:
        given = str(Excerpt(as_json(call.input)))
        report = ToolCall(call.id, self.action_of(call), status, given, str(call.output))
        if report != call.shown:
            call.shown = report
            self._record(report)


def _plan_step(entry: Any) -> PlanStep:
    return PlanStep(text_at(entry, "content") or "", text_at(entry, "status") or "pending")


def _output_in(update: Json) -> str:
    raw = update.get("rawOutput")
    blocks = [
        *(value_at(each, "content") for each in list_at(update, "content")),
        *list_at(raw, "result", "content"),
    ]
    shown = "\n".join(filter(None, (text_at(block, "text") for block in blocks)))
    return text_at(raw) or shown or text_at(raw, "content") or text_at(raw, "message") or ""
