"""A stand-in for the run pipeline, for tests of a runner alone."""

import os
from contextlib import closing, contextmanager
from dataclasses import replace
from threading import Event

from app.agents.acp.conversation import converse
from app.agents.catalog import profile_for
from app.agents.launch import Launch
from app.core.runs.session import Spend, Text, ToolCall
from app.system.process.tree import ProcessTree
from app.system.sandbox.network.gateway import Gateway
from app.system.sandbox.sandbox import Sandbox
from app.system.sandbox.toolchains import inherited_environment, toolchain_paths


class Watcher:
    def __init__(self, allows=lambda action: True, halts_at=lambda report: False):
        self.halt = Event()
        self.reports = []
        self.asked = []
        self._allows = allows
        self._halts_at = halts_at

    def record(self, report):
        self.reports.append(report)
        if self._halts_at(report):
            self.halt.set()

    def permit(self, action):
        self.asked.append(action)
        return self._allows(action)

    def text(self, kind):
        return "".join(each.text for each in self.reports if isinstance(each, Text) and each.kind == kind)

    def spent(self, unit):
        return [
            amount for each in self.reports if isinstance(each, Spend) and (amount := getattr(each, unit))
        ]

    @property
    def calls(self):
        return list({each.id: each for each in self.reports if isinstance(each, ToolCall)}.values())


def launch_in(folder, **fields):
    places = {name: folder / name for name in ("workspace", "scratch", "state")}
    for place in places.values():
        place.mkdir(exist_ok=True)
    fields.setdefault("environment", {"PATH": "/usr/bin:/bin", "HOME": str(folder / "home")})
    return Launch(*places.values(), ProcessTree(), **fields)


@contextmanager
def sandboxed(launch, **fields):
    """The launch as a run has it by default: in the sandbox, with few of this process's variables."""
    (home := launch.state.with_name("own-home")).mkdir(exist_ok=True)
    usual = {"writable": (launch.cwd, launch.scratch), "shown": tuple(toolchain_paths(os.environ))}
    with closing(Gateway()) as gateway:
        sandbox = Sandbox(home=home, home_seen_at=home, gateway=gateway, **usual | fields)
        yield replace(launch, sandbox=sandbox, environment=inherited_environment(sandboxed=True))


def open_agent(agent, settings, launch, watcher):
    return converse(profile_for(agent, settings), launch, watcher)
