"""What the built-in agent tells its client, and asks of it."""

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

    async def ask(self, id: str, name: str, call: Call, arguments: dict[str, Any]) -> bool:
        """Announce the call, and return whether it may go ahead."""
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
        return isinstance(answer.outcome, schema.AllowedOutcome) and answer.outcome.option_id == "allow"

    async def finished(self, id: str, call: Call, output: str, *, failed: bool) -> None:
        text = schema.ContentToolCallContent(content=schema.TextContentBlock(text=output))
        status: schema.ToolCallStatus = "failed" if failed else "completed"
        # New content replaces the old, so the diff is sent again.
        await self._send(
            schema.ToolCallProgress(
                tool_call_id=id, status=status, content=[call.diff, text] if call.diff else [text]
            )
        )

    async def spent(self, usd: float, *, context: int, window: int) -> None:
        cost = schema.Cost(amount=usd, currency="USD")
        await self._send(schema.UsageUpdate(used=context, size=window, cost=cost))

    async def _send(self, update: Any) -> None:
        await self.client.session_update(session_id=self.session_id, update=update)
