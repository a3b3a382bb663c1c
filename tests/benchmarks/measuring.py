"""What the benchmarks share: the real server, a stopwatch and a row of the table."""

import math
import time
from statistics import median
from typing import NamedTuple

import psutil

from app.core.limits import MIB
from tests.support.environment import clean_environment
from tests.support.servers import COMMAND, server_process


class Row(NamedTuple):
    work: str
    goal: str
    measured: str
    baseline: str
    met: bool

    def __str__(self):
        return f"| {' | '.join(self[:-1])} | {'met' if self.met else '**missed**'} |"


def server(home, *, command=COMMAND, **settings):
    environment = clean_environment(home.parent / "machine")
    environment |= {f"DAWNRUN_{name.upper()}": str(value) for name, value in settings.items()}
    return server_process(home, environment=environment, command=command)


def page_seconds(api, path):
    began = time.perf_counter()
    api.get(api.url + path).raise_for_status()
    return time.perf_counter() - began


def side_by_side(*pages, times=21):
    """The median for each (api, path). They take turns, so that other load falls on all alike."""
    rounds = [[page_seconds(*page) for page in pages] for _ in range(times)]
    return [median(samples) for samples in zip(*rounds, strict=True)]


def percentile(samples, percent):
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.01 else 0}f} ms"


def ratio(work, ours, baseline, its_figure, *, within, shown=ms):
    """Returns the row for a figure that may be so many times its baseline's."""
    measured = f"{shown(ours)} ({ours / its_figure:.1f}×)"
    met = ours <= within * its_figure
    return Row(work, f"within {within}×", measured, f"{baseline}: {shown(its_figure)}", met)


def resident(api):
    return psutil.Process(api.process.pid).memory_info().rss


def mib(size):
    return f"{size / MIB:.0f} MiB"
