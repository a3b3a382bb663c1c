"""The Timeline view: a week of runs, starting three days back so that Monday shows the weekend."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial

from fastapi import APIRouter, Request, Response

from app.api.parameters import Ctx, Search
from app.automations import forecast
from app.store import automations, history, preferences
from app.web.layout import page

ROWS = 40

router = APIRouter()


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


@router.get("/timeline")
def show_timeline(request: Request, ctx: Ctx, name: Search = "") -> Response:
    now, zone = ctx.clock.now(), ctx.clock.zone()
    today = now.astimezone(zone).date()
    week = Week([datetime.combine(today + timedelta(days=offset), time.min, zone) for offset in range(-3, 5)])
    past = defaultdict(list)
    with ctx.db.read() as tx:
        listed = automations.listed(tx, name=name, limit=ROWS + 1)
        ids, paused = [each.id for each in listed[:ROWS]], preferences.read(tx).paused
        for run in reversed(history.most_important_since(tx, week.start, ids, in_each=week.RESOLUTION)):
            past[run.automation_id].append(run)
    coming = partial(forecast.coming_runs, ctx, until=week.end, apart=week.RESOLUTION)
    rows = [(each, past[each.id], () if paused else coming(each)) for each in listed[:ROWS]]
    more = len(listed) > ROWS
    return page(
        request, "timeline/timeline.html", week=week, now=now, rows=rows, name=name, more=more, paused=paused
    )
