"""Keeps all of this process's requests with one token within GitHub's rate limits."""

import math
import threading
from datetime import datetime
from functools import cache
from time import sleep, time

import httpx

from app.core.schedule.delays import back_off
from app.github.errors import error_message

FIRST_BACK_OFF_SECONDS = 60
MAX_BACK_OFF_SECONDS = 3600
# GitHub asks for this pause.
SECONDS_BETWEEN_WRITES = 1.0
# Without a token, every program at this IP address shares one limit, so polling leaves them some of it.
SIGNED_OUT_SHARE = 0.8


def is_rate_limit(response: httpx.Response) -> bool:
    return response.status_code == 429 or (
        response.status_code == 403
        and (
            "retry-after" in response.headers
            or response.headers.get("x-ratelimit-remaining") == "0"
            or "rate limit" in error_message(response).lower()
        )
    )


def seconds_per_request(headers: httpx.Headers) -> float:
    """Returns the pace that keeps a client with no token within its hourly limit, or 0 if there is none."""
    limit = headers.get("x-ratelimit-limit", "")
    return 3600 / (SIGNED_OUT_SHARE * max(1, int(limit))) if limit.isdecimal() else 0


class Pace:
    """When a token may next be used. GitHub may ban one that goes on asking while it is limited."""

    def __init__(self) -> None:
        # Limits in a row for which GitHub named no wait.
        self.unnamed_limits = 0
        self._limited_at = self._limited_until = self._written_at = 0.0
        self._writing = threading.Lock()

    def seconds_left(self) -> int:
        """Returns how long the token stays limited. A clock that is set back does not prolong that."""
        now = time()
        return math.ceil(self._limited_until - now) if self._limited_at <= now < self._limited_until else 0

    def note_limit(self, headers: httpx.Headers, *, server_time: datetime) -> int:
        """Starts the wait that GitHub names, or else one that doubles each time, and returns its seconds."""
        if (retry_after := headers.get("retry-after", "")).isdecimal():
            seconds = float(retry_after)
        elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            seconds = int(headers["x-ratelimit-reset"]) - server_time.timestamp()
        else:
            self.unnamed_limits += 1
            seconds = back_off(self.unnamed_limits, first=FIRST_BACK_OFF_SECONDS, most=MAX_BACK_OFF_SECONDS)
        wait, self._limited_at = max(1, math.ceil(seconds), self.seconds_left()), time()
        self._limited_until = self._limited_at + wait
        return wait

    def wait_to_write(self) -> None:
        with self._writing:
            sleep(SECONDS_BETWEEN_WRITES - min(abs(time() - self._written_at), SECONDS_BETWEEN_WRITES))
            self._written_at = time()


@cache
def pace_of(api_root: str, token: str | None) -> Pace:
    return Pace()
