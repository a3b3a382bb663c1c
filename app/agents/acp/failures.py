"""Turns what an agent says of its failure into a cause and a fix."""

import re

from app.agents.acp.profile import Profile
from app.core.excerpt import Excerpt
from app.core.statuses import Reason, RunFailed

AUTHENTICATION_REQUIRED = -32000

COLOUR = re.compile(r"\x1b\[[\d;]*m")
SIGNED_OUT = re.compile(
    r"\b401\b|unauthori[sz]ed|authenticat(?:ion|e)\b|not (?:logged|signed) in|api.key", re.IGNORECASE
)
USAGE_LIMIT = re.compile(
    r"\b429\b|(?:rate|usage|session|weekly).limit|hit your limit|quota|too many requests|resource.exhausted",
    re.IGNORECASE,
)
OUT_OF_REACH = re.compile(
    r"(?<![\w.:])(?:50[0234]|529)\b|overloaded|high demand|service unavailable|timed out|fetch failed"
    r"|E(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|NETUNREACH|HOSTUNREACH|TIMEDOUT)\b|network (?:error|is unreachable)"
    r"|connection.?(?:error|failed|refused|reset)|(?:unable to|could not|cannot|failed to) connect"
    r"|error sending request|stream disconnected",
    re.IGNORECASE,
)

CUT_SHORT = {
    "max_tokens": "reached the model's limit on tokens. Ask for less in one run.",
    "max_turn_requests": "reached its limit on steps. Ask for less in one run.",
    "refusal": "stopped because the model declined the request. Reword the prompt.",
    "cancelled": "cancelled its own turn. Read the session, then run it again.",
}


def failure(profile: Profile, said: str, code: int | None = None) -> RunFailed:
    cause = str(Excerpt(COLOUR.sub("", said).strip(), each_end=400)).rstrip(".")
    evidence = f"{code} {cause}"
    if USAGE_LIMIT.search(evidence):
        message = f"{profile.name} met a usage limit: {cause}. Wait for it to reset, or choose another model."
        return RunFailed(Reason.AGENT_ERROR, message, transient=True)
    if OUT_OF_REACH.search(evidence):
        message = f"{profile.name} could not reach its model: {cause}. Check the network and the provider."
        return RunFailed(Reason.AGENT_ERROR, message, transient=True)
    if code == AUTHENTICATION_REQUIRED or SIGNED_OUT.search(evidence):
        message = f"{profile.name} is not signed in: {cause}. {profile.sign_in}"
        return RunFailed(Reason.AGENT_UNAVAILABLE, message)
    return RunFailed(Reason.AGENT_ERROR, f"{profile.name} failed: {cause}. Check its model and its settings.")


def cut_short(profile: Profile, stop_reason: str | None) -> RunFailed:
    what = CUT_SHORT.get(stop_reason or "", f"ended its turn with {stop_reason!r}. Read the session for why.")
    return RunFailed(Reason.AGENT_ERROR, f"{profile.name} {what}")
