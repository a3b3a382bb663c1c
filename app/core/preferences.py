"""Choices that the dashboard keeps in the database, for every server and host on it."""

from enum import StrEnum

from pydantic import Field

from app.core.budgets import Budget
from app.core.fields import StorableText, StrictModel, WholeNumber


class AlertKind(StrEnum):
    FAILURE = "failure"
    APPROVAL = "approval"
    PAUSE = "pause"
    RECOVERY = "recovery"
    FINDING = "finding"


class Preferences(StrictModel):
    paused: bool = False
    stay_awake: bool = True
    budget: Budget = Budget()
    retention_days: WholeNumber | None = Field(None, ge=1, le=36_500)
    alert_addresses: tuple[StorableText, ...] = ()
    alert_on: tuple[AlertKind, ...] = (
        AlertKind.FAILURE,
        AlertKind.APPROVAL,
        AlertKind.PAUSE,
        AlertKind.RECOVERY,
    )
    cloud_hidden: bool = False
    seen_templates: tuple[str, ...] = ()
    # What the user means automations to do in a workspace, where a policy demands that.
    intents: dict[StorableText, StorableText] = Field(default_factory=dict)
