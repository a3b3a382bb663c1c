"""Computes the geometry of the run chart and the timeline, which their templates draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from app.store.tables import Run


@dataclass(frozen=True)
class Bar:
    run: Run
    seconds: float
    # Shares of the chart's height, from 0 to 1.
    height: float
    spend: float | None


@dataclass(frozen=True)
class RunChart:
    bars: list[Bar]
    longest: float
    # Money where any run reports it, otherwise tokens; None where neither is known.
    spend_unit: str | None
    most_spent: float


def run_chart(newest_first: Sequence[Run]) -> RunChart:
    runs = newest_first[::-1]
    lengths = [
        (run.finished_at - run.started_at).total_seconds() if run.started_at and run.finished_at else 0
        for run in runs
    ]
    unit = next((unit for unit in ("usd", "tokens") if any(getattr(run, unit) for run in runs)), None)
    spends = [getattr(run, unit) if unit else None for run in runs]
    longest, most = max([*lengths, 1]), max(filter(None, spends), default=0)
    bars = [
        Bar(run, max(seconds, 0), max(seconds, 0) / longest, None if spend is None else spend / most)
        for run, seconds, spend in zip(runs, lengths, spends, strict=True)
    ]
    return RunChart(bars, longest, unit, most)


@dataclass(frozen=True)
class Week:
    midnights: list[datetime]

    # Runs that are closer than this would be drawn over each other.
    RESOLUTION = timedelta(minutes=55)

    @property
    def start(self) -> datetime:
        return self.midnights[0]

    @property
    def end(self) -> datetime:
        return self.midnights[-1]

    def percent(self, moment: datetime) -> str:
        share = (moment.timestamp() - self.start.timestamp()) / (
            self.end.timestamp() - self.start.timestamp()
        )
        return f"{100 * min(max(share, 0), 1):.2f}%"
