"""Converts an agent's session updates into Dawnrun's reports."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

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

Number = TypeVar("Number", int, float)


@dataclass
class Turn:
    answer: Excerpt = field(default_factory=lambda: Excerpt(each_end=256 * KIB))
    # The last piece of text, if it reads as the agent's own report of a failure.
    error_text: str | None = None
    used_tools: bool = False
    was_refused: bool = False

    def note_tool_call(self) -> None:
        self.answer, self.error_text, self.used_tools = Turn().answer, None, True


@dataclass
class _TrackedCall:
    call: Call
    output: Excerpt = field(default_factory=Excerpt)
    shown: ToolCall | None = None


class Transcript:
    def __init__(self, profile: Profile, launch: Launch, record: Callable[[Report], None]) -> None:
        self._profile = profile
        self._servers = [server.name for server in launch.mcp_servers]
        self._meter = _UsageMeter(profile, launch)
        self._record = record
        self._calls: dict[str, _TrackedCall] = {}
        # None between turns, when all that comes is the replay of a loaded session.
        self.turn: Turn | None = None

    def begin_turn(self) -> Turn:
        self.turn = Turn()
        return self.turn

    def end_turn(self) -> None:
        for tracked in self._calls.values():
            if tracked.shown and tracked.shown.status == "running":
                self._show(tracked, "failed")
        self._calls.clear()
        self.turn = None

    def record_update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind == "usage_update":
            self._record_usage(update)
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
        known = self._calls.get(call_id)
        # An agent may use one id for all of its requests, so only an announced call keeps earlier details.
        call = known.call if known else Call(call_id)
        call.asked = fields
        call.merge(fields)
        if known:
            self._show(known, "running")
        if self.turn:
            self.turn.note_tool_call()
        return call

    def action_of(self, call: Call) -> Action:
        return self._profile.action(call, self._servers)

    def count_tokens(self, usage: Any) -> int | None:
        if tokens := self._meter.tokens(usage):
            self._record(Spend(tokens=tokens))
        return tokens

    def _record_usage(self, update: Json) -> None:
        usd = self._meter.usd(update.get("cost")) or None
        step = value_at(update, "_meta", "dawnrunStep")
        tokens = self._meter.tokens(step) or None
        if self.turn and (usd or tokens):
            self._record(Spend(tokens, usd))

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
        tracked = self._calls.get(call_id)
        if tracked is None or (is_announcement and tracked.call.latest.get("status") in ENDINGS):
            tracked = self._calls[call_id] = _TrackedCall(Call(call_id, update if is_announcement else {}))
            turn.note_tool_call()
        tracked.call.merge(update)
        if whole := _output_in(update):
            tracked.output = Excerpt(whole)
        tracked.output.add(text_at(update, "_meta", "terminal_output_delta", "data") or "")
        self._show(tracked, ENDINGS.get(text_at(tracked.call.latest, "status"), "running"))

    def _show(self, tracked: _TrackedCall, status: ToolStatus) -> None:
        call = tracked.call
        given = str(Excerpt(as_json(call.input)))
        report = ToolCall(call.id, self.action_of(call), status, given, str(tracked.output))
        if report != tracked.shown:
            tracked.shown = report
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


class _UsageMeter:
    """Converts an agent's running totals of tokens and cost into the amounts since its last report."""

    def __init__(self, profile: Profile, launch: Launch) -> None:
        self._counting = profile.tokens
        # Where the total goes on in the next process, what was already reported must be remembered.
        self._remembers_cost = profile.cost == "session"
        self._state = UntrustedFolder(launch.state)
        self._tokens = 0
        self._usd = self._load_cost() if launch.resume and self._remembers_cost else 0.0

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
        if self._remembers_cost:
            with suppress(OSError):
                self._state.write(COST_FILE, repr(total).encode())
        return _increase(before, total)

    def _load_cost(self) -> float:
        with suppress(ValueError):
            return float(self._state.read(COST_FILE, limit=32) or 0)
        return 0.0


def _increase(before: Number, total: Number) -> Number:
    # A total that falls has been started afresh.
    return total - before if total >= before else total
