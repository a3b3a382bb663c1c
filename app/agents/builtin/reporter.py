"""Sends the built-in agent's updates and permission requests to its client."""

import asyncio
from dataclasses import dataclass
from typing import Any

from acp import Client, schema

from app.agents.builtin.calls import Call

_ALLOW = schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once")
_REFUSE = schema.PermissionOption(option_id="refuse", name="Refuse", kind="reject_once")


@dataclass(frozen=True)
class Reporter:
    client: Client
    session_id: str

    async def say(self, text: str) -> None:
        await self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)))

    async def think(self, text: str) -> None:
        await self._send(schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)))

    async def notice(self, text: str) -> None:
        """Says something in the agent's own voice. The model's answer starts afresh after it."""
        content = schema.TextContentBlock(text=text)
        await self._send(schema.AgentMessageChunk(content=content, field_meta={"dawnrunNotice": True}))

    async def invalid_call(self, id: str, name: str, arguments: object, problem: str) -> None:
        """Shows a call that could not be made. It is announced first, which is where a budget stops a run."""
        await self._send(schema.ToolCallStart(tool_call_id=id, name=name, title=name, raw_input=arguments))
        await self.finished(id, problem, failed=True)
        # No permission is asked for it, so nothing else would tell of a halt before the next step.
        if (await self.client.ext_method("dawnrun/halted", {})).get("halted"):
            raise asyncio.CancelledError

    async def ask(self, id: str, name: str, call: Call, arguments: dict[str, Any]) -> bool:
        """Announces the call, and returns whether it may go ahead."""
        details: dict[str, Any] = {
            "tool_call_id": id,
            "name": name,
            "kind": call.kind,
            "title": call.title,
            "status": "pending",
            "raw_input": call.input or arguments,
            "locations": [schema.ToolCallLocation(path=str(call.path))] if call.path else None,
            "content": [call.diff] if call.diff else None,
        }
        await self._send(schema.ToolCallStart(**details))
        answer = await self.client.request_permission(
            session_id=self.session_id, tool_call=schema.ToolCallUpdate(**details), options=[_ALLOW, _REFUSE]
        )
        if not isinstance(answer.outcome, schema.AllowedOutcome):
            # The run was halted. Waiting for its cancel would leave time to pay for another step.
            raise asyncio.CancelledError
        return answer.outcome.option_id == "allow"

    async def finished(
        self, id: str, output: str, *, failed: bool, diff: schema.FileEditToolCallContent | None = None
    ) -> None:
        text = schema.ContentToolCallContent(content=schema.TextContentBlock(text=output))
        status: schema.ToolCallStatus = "failed" if failed else "completed"
        # New content replaces the old, so the diff is sent again.
        await self._send(
            schema.ToolCallProgress(tool_call_id=id, status=status, content=[diff, text] if diff else [text])
        )

    async def spent(self, tokens: int, *, usd_so_far: float | None, window: int) -> None:
        """Reports one model step. The protocol's own count of tokens would come only at the turn's end."""
        cost = None if usd_so_far is None else schema.Cost(amount=usd_so_far, currency="USD")
        step = {"dawnrunStep": {"totalTokens": tokens}}
        await self._send(schema.UsageUpdate(used=tokens, size=window, cost=cost, field_meta=step))

    async def _send(self, update: Any) -> None:
        await self.client.session_update(session_id=self.session_id, update=update)
