"""`python -P -m app.agents.builtin`"""

import asyncio
import os
from typing import cast

import acp

from app.agents.builtin.agent import BuiltinAgent


async def serve() -> None:
    agent = BuiltinAgent(os.environ)
    try:
        # The protocol's other methods are optional, and the library answers for them.
        await acp.run_agent(cast(acp.Agent, agent))
    finally:
        await agent.close()


asyncio.run(serve())
