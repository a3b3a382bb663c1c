import time
from datetime import UTC, datetime

import pytest

from app.system.clock import Clock


@pytest.mark.parametrize(
    ("setting", "winter", "summer"),
    [("JST-9", 9, 9), ("IST-5:30", 5.5, 5.5), ("CET-1CEST,M3.5.0,M10.5.0/3", 1, 2), ("Europe/Lisbon", 0, 1)],
)
def test_a_posix_zone_is_followed(monkeypatch, setting, winter, summer):
    clock = Clock()
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", setting)
            clock.reload_zone()
            zone = clock.zone()
    finally:
        time.tzset()
        clock.reload_zone()

    offsets = [datetime(2027, month, 15, tzinfo=UTC).astimezone(zone).utcoffset() for month in (1, 7)]
    assert [offset.total_seconds() / 3600 for offset in offsets] == [winter, summer]
