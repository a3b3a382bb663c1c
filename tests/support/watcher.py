"""A stand-in for the run pipeline, for tests of a runner alone."""

from threading import Event

from app.agents.runner import Launch
from app.core.runs.session import Spend, Text, ToolCall
from app.system.process.tree import ProcessTree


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
