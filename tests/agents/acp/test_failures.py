from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from app.agents.acp.failures import AgentError, failure, load_failure, reset_time
from app.agents.catalog import KNOWN_PROFILES
from app.core.runs.statuses import (
    CannotResume,
    Outage,
    Reason,
    RunFailed,
    SignedOut,
    UnpaidAccount,
    UsageLimit,
)

# A Friday, at 12:00 UTC.
NOW = datetime(2027, 1, 8, 13, tzinfo=ZoneInfo("Europe/Oslo"))
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (AgentError("You've hit your session limit · resets 3pm"), UsageLimit),
        (AgentError("You’ve reached your Opus allowance"), UsageLimit),
        (AgentError("You're out of extra usage", kind="billing_error"), UsageLimit),
        (AgentError("Your org is out of usage · contact your admin"), UsageLimit),
        (AgentError("Slow down", kind="rate_limit"), UsageLimit),
        (AgentError(f"{OVER_QUOTA} See https://ai.google.dev", code=429), UsageLimit),
        (AgentError("You will regain access on 2027-02-01 at 00:00 UTC.", kind="billing_error"), UsageLimit),
        (AgentError("Selected model is at capacity. Please try a different model."), Outage),
        (AgentError("stream disconnected before completion"), Outage),
        (AgentError("getaddrinfo ENOTFOUND"), Outage),
        (AgentError("The quota service broke", kind="server_error"), Outage),
        (AgentError("Busy", kind="overloaded"), Outage),
        (AgentError(f'429 {{"message": "{OVER_QUOTA}", "code": "insufficient_quota"}}'), UnpaidAccount),
        (AgentError(f"{OVER_QUOTA} Read https://platform.openai.com/docs"), UnpaidAccount),
        (AgentError("Quota exceeded. Check your plan and billing details."), UnpaidAccount),
        (AgentError("Your group's usage limit is set to $0", kind="rate_limit"), UnpaidAccount),
        (AgentError("No", kind="billing_error"), UnpaidAccount),
        (AgentError("Your workspace is out of credits. Add credits to continue."), UnpaidAccount),
        (
            AgentError("You hit your spend cap set in your workspace.", kind="usageLimitExceeded"),
            UnpaidAccount,
        ),
        (AgentError("No more for now", kind="usageLimitExceeded"), UsageLimit),
        (AgentError("Error while reading the server response: invalid chunk"), Outage),
        (AgentError("Unknown parameter", kind="invalid_request"), RunFailed),
        (AgentError("it repeated `grep 429 quota.log`", fix="Reword the prompt."), RunFailed),
    ],
)
def test_limits_outages_and_permanent_faults_are_told_apart(error, expected):
    failed = failure(KNOWN_PROFILES["claude"], error, NOW)

    assert (type(failed), failed.reason) == (expected, Reason.AGENT_ERROR)
    assert failed.transient == (expected in (UsageLimit, Outage))


@pytest.mark.parametrize(
    "error",
    [
        AgentError("No", kind="authentication_failed"),
        AgentError("No", kind="unauthorized"),
        AgentError("Your access token could not be refreshed because your refresh token was already used."),
    ],
)
def test_a_refused_sign_in_is_known_by_its_kind_or_its_words(error):
    failed = failure(KNOWN_PROFILES["claude"], error, NOW)

    assert (failed.reason, failed.transient) == (Reason.AGENT_UNAVAILABLE, False)


@pytest.mark.parametrize(
    ("message", "code", "expected"),
    [("No such model", 500, RunFailed), ("fetch failed", 500, Outage), ("No", 503, Outage)],
)
def test_geminis_code_500_is_no_sign_of_an_outage(message, code, expected):
    assert type(failure(KNOWN_PROFILES["gemini"], AgentError(message, code), NOW)) is expected


def test_a_weekly_limit_names_its_reset():
    error = AgentError("Weekly limit used up, resets Jan 14, 8am (Europe/Berlin)", -32603)

    assert failure(KNOWN_PROFILES["claude"], error, NOW).resets_at == datetime(2027, 1, 14, 7, tzinfo=UTC)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (AgentError("Resource not found", code=-32002), CannotResume),
        (AgentError("no rollout found for thread id 6476"), CannotResume),
        (AgentError('Invalid session identifier "3b".\nSearched in /src/quota/chats.'), CannotResume),
        (AgentError("OpenCode service failure"), CannotResume),
        (AgentError("Authentication required", code=-32000), SignedOut),
        (AgentError("fetch failed"), Outage),
    ],
)
def test_a_refused_load_cannot_be_resumed_unless_the_account_or_the_network_is_at_fault(error, expected):
    assert type(load_failure(KNOWN_PROFILES["codex"], error, NOW)) is expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("resets 3pm", "2027-01-08 14:00"),
        ("resets 12am", "2027-01-08 23:00"),
        ("resets 1pm", "2027-01-08 12:00"),
        ("resets 8:30pm (Asia/Tokyo)", "2027-01-09 11:30"),
        ("Your limit will reset at 1pm (Etc/GMT+5).", "2027-01-08 18:00"),
        ("resets Jan 12, 5am (America/Bogota)", "2027-01-12 10:00"),
        ("resets Jul 2 at 5am", "2027-07-02 03:00"),
        ("resets Mon 9:00am", "2027-01-11 08:00"),
        ("resets Friday at 9am", "2027-01-15 08:00"),
        ("or try again at 3:05 PM.", "2027-01-08 14:05"),
        ("Try again at Feb 1st, 2027 12:05 PM.", "2027-02-01 11:05"),
        ("You will regain access on 2027-02-01 at 00:00 UTC.", "2027-02-01 00:00"),
        ("Try again in 2 days 3 hours and 5 minutes.", "2027-01-10 15:05"),
        ("Your quota will reset after 1h2m3s.", "2027-01-08 13:02:03"),
        ("Please retry in 41.5s.", "2027-01-08 12:00:41.5"),
        ("Please try again in 20ms.", "2027-01-08 12:00:00.02"),
        ("Claude AI usage limit reached|1799416800", "2027-01-08 14:00"),
        ('{"type": "usage_limit_reached", "resets_at": 1799416800}', "2027-01-08 14:00"),
    ],
)
def test_a_reset_time_is_read_in_each_agents_wording(message, expected):
    assert reset_time(message, NOW) == datetime.fromisoformat(expected).replace(tzinfo=UTC)


def test_a_date_without_a_year_may_be_in_the_next_one():
    new_years_eve = datetime(2026, 12, 31, tzinfo=UTC)

    assert reset_time("resets Jan 2, 5am", new_years_eve) == datetime(2027, 1, 2, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "message",
    [
        "Try again later.",
        "retry 3 of 5",
        "resets in 2 months",
        "resets 25:99",
        "resets Feb 31, 5am",
        "resets 3pm (Mars/Olympus)",
        "try again in 99999999999999 days",
    ],
)
def test_a_message_with_no_usable_time_gives_none(message):
    assert reset_time(message, NOW) is None
