"""`python -P -m app.agents.builtin`"""

import asyncio
import gc
import os
from typing import cast


async def serve() -> None:
    import acp

    from app.agents.builtin.agent import BuiltinAgent

    agent = BuiltinAgent(os.environ)
    try:
        # The protocol's other methods are optional, and the library answers for them.
        await acp.run_agent(cast(acp.Agent, agent))
    finally:
        await agent.close()


# The libraries define thousands of classes, none of them garbage. Searching them again and
# again would slow both the start and the exit.
gc.set_threshold(200_000)
asyncio.run(serve())
gc.freeze()
