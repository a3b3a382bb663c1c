"""`python -P -m app.agents.builtin`"""

import asyncio
import gc
import os

# The libraries define thousands of classes, none of them garbage. Searching them again and
# again would slow both the start and the exit.
gc.set_threshold(200_000)

from app.agents.builtin.agent import Agent  # noqa: E402

asyncio.run(Agent(os.environ).serve())
gc.freeze()
