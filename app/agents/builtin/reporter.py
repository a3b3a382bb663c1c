"""Sends the built-in agent's updates and requests to Dawnrun, as lines of JSON-RPC on standard output."""

import asyncio
import json
from uuid import uuid4

from app.agents.acp.calls import Json


class Reporter:
    def __init__(self) -> None:
        self.session_id = ""
        # By the id of each request that is open.
        self.answers: dict[str, asyncio.Future[Json]] = {}

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    async def request(self, method: str, **params: object) -> Json:
        self.answers[id := uuid4().hex] = asyncio.Future()
        self.send(id=id, method=method, params={"sessionId": self.session_id, **params})
        try:
            return await self.answers[id]
        finally:
            del self.answers[id]

    def update(self, kind: str, /, **fields: object) -> None:
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": self.session_id, "update": update})

    def say(self, text: str) -> None:
        self.update("agent_message_chunk", content=text_block(text))

    def think(self, text: str) -> None:
        self.update("agent_thought_chunk", content=text_block(text))

    def notice(self, text: str) -> None:
        """Says something in the agent's own voice. The model's answer starts afresh after it."""
        self.update("agent_message_chunk", content=text_block(text), _meta={"dawnrunNotice": True})


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}
