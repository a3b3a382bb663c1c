"""The parts of the Inbox, and why a run is in one."""

from enum import StrEnum


class Section(StrEnum):
    """In the order of what they ask of the user."""

    APPROVALS = "approvals"
    CHANGES = "changes"
    FAILURES = "failures"
    FINDINGS = "findings"
    ANSWERS = "answers"


class Concern(StrEnum):
    """Why a run is unread, where its status does not say."""

    WARNINGS = "warnings"
    APPROVAL_EXPIRED = "approval_expired"
    FOLLOW_UP_FAILED = "follow_up_failed"
    # Only for its findings, which stand for it in the Inbox.
    FINDINGS = "findings"
