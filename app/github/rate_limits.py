"""Recognises GitHub's rate limits, and decides how long to wait after one."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import httpx

from app.github.errors import error_message

FIRST_BACK_OFF_SECONDS = 60
MAX_BACK_OFF_SECONDS = 3600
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


@dataclass
class BackOff:
    next_seconds: int = FIRST_BACK_OFF_SECONDS

    def seconds_to_wait(self, headers: httpx.Headers, *, now: datetime) -> int:
        """Returns the wait that GitHub names, or else one that doubles each time until `reset`."""
        if (retry_after := headers.get("retry-after", "")).isdecimal():
            return max(1, int(retry_after))
        if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            return max(1, math.ceil(int(headers["x-ratelimit-reset"]) - now.timestamp()))
        seconds, self.next_seconds = self.next_seconds, min(2 * self.next_seconds, MAX_BACK_OFF_SECONDS)
        return seconds

    def reset(self) -> None:
        self.next_seconds = FIRST_BACK_OFF_SECONDS


@cache
def back_off_for(api_root: str) -> BackOff:
    """Returns the back-off that all clients of this server share, since each poll makes a new client."""
    return BackOff()
