"""Classifies an agent's error, reads when its limit resets, and words it as a cause and a fix."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from app.agents.acp.profile import Profile
from app.core.runs.statuses import (
    CannotResume,
    Outage,
    Reason,
    RunFailed,
    SignedOut,
    UnpaidAccount,
    UsageLimit,
)
from app.core.text.formatting import Excerpt

AUTHENTICATION_REQUIRED = -32000
RESOURCE_NOT_FOUND = -32002

USE_A_TOOL_MODEL = (
    "Choose a model that supports tool calling, and turn that on in its server: "
    "llama.cpp needs --jinja and a chat template with tools."
)

COLOUR = re.compile(r"\x1b\[[\d;]*m")
# OpenAI's sentence counts only with its own link, since Gemini uses it for limits that pass.
UNPAID = re.compile(
    r"insufficient_quota|exceeded your current quota.*openai\.com|Quota exceeded\. Check your plan"
    r"|credit balance is too low|payment required|upgrade to Plus: "
    r"|seat type doesn.t include|allocation has been disabled|limit is set to \$0|requires usage credits"
    r"|workspace is out of credits|hit your spend cap",
    re.IGNORECASE,
)
PLAN_LIMIT = re.compile(r"You.ve (?:hit|reached) your|You.re out of|Your org is out of usage")
# Tried in this order, where the agent does not name the kind of its error.
KIND_PATTERNS = {
    "rate_limit": r"\b429\b|(?:rate|usage|session|weekly).limit|hit your limit|quota|too many requests"
    r"|resource.exhausted",
    "server_error": r"(?<![\w.:])(?:50[0234]|529)\b|overloaded|high demand|at capacity"
    r"|(?:service|capacity is) unavailable|timed out|fetch failed"
    r"|E(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH|TIMEDOUT)\b|network (?:error|is unreachable)"
    r"|connection.?(?:error|failed|refused|reset|closed)|(?:unable to|could not|cannot|failed to) connect"
    r"|error sending request|socket hang up|stream (?:disconnected|ended|closed)"
    r"|while reading the server response",
    "authentication_failed": r"\b401\b|unauthori[sz]ed|authenticat(?:ion|e)\b|not (?:logged|signed) in"
    r"|api.key|could not be refreshed",
}
# The `errorKind` of Claude's adapter and the built-in agent, or Codex's `codexErrorInfo`, and what it means.
NAMED_KINDS = {
    **{kind: kind for kind in (*KIND_PATTERNS, "billing_error")},
    "overloaded": "server_error",
    "account_on_hold": "billing_error",
    "oauth_org_not_allowed": "authentication_failed",
    "unauthorized": "authentication_failed",
    **dict.fromkeys(("usageLimitExceeded", "rateLimitExceeded"), "rate_limit"),
    **dict.fromkeys(("serverOverloaded", "internalServerError"), "server_error"),
}
CONVERSATION_GONE = re.compile(r"no rollout found|invalid session|no previous sessions", re.IGNORECASE)

STOP_REASONS = {
    "max_tokens": "reached the model's limit on tokens. Ask for less in one run.",
    "max_turn_requests": "reached its limit on steps. Ask for less in one run.",
    "refusal": "stopped because the model declined the request. Reword the prompt.",
    "cancelled": "cancelled its own turn. Read the session, then run it again.",
}

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
# A time this recent means that the reset is late, not that it is tomorrow.
JUST_PASSED = timedelta(minutes=10)

_LEAD = r"(?:resets?|try again|retry|regain access)"
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|rs?|ays?)?(?![a-z])"
# "Claude AI usage limit reached|1749924000", and `"resets_at": 1749924000`.
TIMESTAMP = re.compile(r"""(?:limit reached\||resets_at["']?: ?)(\d{10})\b""")
# "try again in 2 days 3 hours", and "reset after 1h2m3s".
DURATION = re.compile(rf"{_LEAD} (?:in|after) ((?:{_AMOUNT}(?:,? and |,? )?)+)", re.IGNORECASE)
# "resets 8:30pm (Asia/Tokyo)", "try again at Jan 5th, 2027 3:05 PM", and "on 2027-02-01 at 00:00 UTC".
CLOCK_TIME = re.compile(
    rf"{_LEAD} (?:at |on )?"
    rf"(?:(?P<weekday>{'|'.join(WEEKDAYS)})[a-z]*,? )?"
    rf"(?:(?P<month>{'|'.join(MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?P<year>\d{{4}}),? )?"
    r"|(?P<date>\d{4}-\d\d-\d\d) )?(?:at )?"
    r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?(?::\d\d)?(?:\s?(?P<half>[ap])m)?"
    r"(?: \(?(?P<zone>UTC|\w+/[\w/+-]+))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class AgentError:
    """An error as the agent reported it."""

    message: str
    code: int | None = None
    kind: str | None = None
    # Only the built-in agent sends one. With a fix and no kind, the error is permanent whatever it says.
    fix: str | None = None

    @property
    def cause(self) -> str:
        return str(Excerpt(COLOUR.sub("", self.message).strip(), each_end=400)).rstrip(".")


def failure(profile: Profile, error: AgentError, now: datetime) -> RunFailed:
    """Converts an agent's error to a RunFailed. `now` is in the machine's zone, as reset times are."""
    name, cause, kind = profile.name, error.cause, _kind_of(error, profile)
    resets_at = reset_time(error.message, now)
    # A spending cap that names its end is a limit to wait for.
    if kind == "rate_limit" or (kind == "billing_error" and resets_at):
        message = f"{name} met a usage limit: {cause}. Wait for it to reset, or choose another model."
        return UsageLimit(message, resets_at=resets_at)
    if kind == "billing_error":
        fix = "Add credit or change the plan with the provider, or choose another model."
        return UnpaidAccount(f"{name} was refused because its account does not cover this: {cause}. {fix}")
    if kind == "server_error":
        fix = error.fix or "Check the network and the provider."
        return Outage(f"{name} could not reach its model: {cause}. {fix}")
    if kind == "authentication_failed":
        return signed_out(profile, cause)
    fix = error.fix or "Check its model and its settings."
    return RunFailed(Reason.AGENT_ERROR, f"{name} failed: {cause}. {fix}")


def load_failure(profile: Profile, error: AgentError, now: datetime) -> RunFailed:
    """Converts a refused `session/load` to CannotResume, unless the account or the network is at fault."""
    is_gone = error.code == RESOURCE_NOT_FOUND or CONVERSATION_GONE.search(error.message)
    if not is_gone and _kind_of(error, profile):
        return failure(profile, error, now)
    cause = error.cause.partition("\n")[0].rstrip(".")
    return CannotResume(f"{profile.name} could not load the earlier conversation: {cause}. Start a new run.")


def signed_out(profile: Profile, cause: str) -> RunFailed:
    return SignedOut(f"{profile.name} is not signed in: {cause}. {profile.sign_in}")


def stopped_early(profile: Profile, stop_reason: str | None) -> RunFailed:
    other = f"ended its turn with {stop_reason!r}. Read the session for why."
    return RunFailed(Reason.AGENT_ERROR, f"{profile.name} {STOP_REASONS.get(stop_reason or '', other)}")


def _kind_of(error: AgentError, profile: Profile) -> str | None:
    named = NAMED_KINDS.get(error.kind or "")
    if error.fix:
        return named
    if UNPAID.search(error.message):
        return "billing_error"
    if PLAN_LIMIT.search(error.message):
        return "rate_limit"
    evidence = error.cause if error.code == profile.meaningless_code else f"{error.code} {error.cause}"
    matching = (kind for kind, words in KIND_PATTERNS.items() if re.search(words, evidence, re.IGNORECASE))
    return named or next(matching, "authentication_failed" if error.code == AUTHENTICATION_REQUIRED else None)


def reset_time(message: str, now: datetime) -> datetime | None:
    """Reads when a usage limit resets, in UTC. A time that names no zone is in the zone of `now`."""
    with suppress(ValueError, OverflowError, OSError, ZoneInfoNotFoundError):
        if found := TIMESTAMP.search(message):
            return datetime.fromtimestamp(int(found[1]), UTC)
        if found := DURATION.search(message):
            amounts = re.findall(_AMOUNT, found[1].lower())
            seconds = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in amounts)
            return now.astimezone(UTC) + timedelta(seconds=seconds)
        if found := CLOCK_TIME.search(message):
            zone: tzinfo | None = ZoneInfo(found["zone"]) if found["zone"] else now.tzinfo
            return _next_occurrence(found, now.astimezone(zone)).astimezone(UTC)
    return None


def _next_occurrence(found: re.Match[str], now: datetime) -> datetime:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    earliest = now - JUST_PASSED
    moment = earliest.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["date"]:
        year, month, day = map(int, found["date"].split("-"))
        return moment.replace(year, month, day)
    if found["month"]:
        month, day = MONTHS.index(found["month"].lower()) + 1, int(found["day"])
        return moment.replace(int(found["year"] or now.year + (month < now.month - 6)), month, day)
    if found["weekday"]:
        moment += timedelta(days=(WEEKDAYS.index(found["weekday"].lower()) - moment.weekday()) % 7)
    return moment if moment >= earliest else moment + timedelta(days=7 if found["weekday"] else 1)
