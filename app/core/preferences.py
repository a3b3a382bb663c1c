"""Choices that the dashboard keeps in the database, for every server and host on it."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from app.core.budgets import Budget
from app.core.fields import OptionalWholeNumber, StorableText, StrictModel
from app.core.triggers import Daily, Weekdays

BriefSchedule = Annotated[Daily | Weekdays, Field(discriminator="kind")]


class AlertKind(StrEnum):
    FAILURE = "failure"
    APPROVAL = "approval"
    PAUSE = "pause"
    RECOVERY = "recovery"
    FINDING = "finding"
    # These two have switches of their own, and do not depend on `alert_on`.
    BRIEF = "brief"
    ANSWER = "answer"


class Preferences(StrictModel):
    paused: bool = False
    stay_awake: bool = True
    budget: Budget = Budget()
    retention_days: OptionalWholeNumber = Field(None, ge=1, le=36_500)
    alert_addresses: tuple[StorableText, ...] = ()
    alert_on: tuple[AlertKind, ...] = (
        AlertKind.FAILURE,
        AlertKind.APPROVAL,
        AlertKind.PAUSE,
        AlertKind.RECOVERY,
    )
    brief: BriefSchedule | None = None
    cloud_hidden: bool = False
    seen_templates: tuple[str, ...] = ()
    # The automations whose sandbox an upgrade has replaced, until the user has dismissed the notice.
    upgraded_sandboxes: tuple[int, ...] = ()
    # What the user means automations to do in a workspace, where a policy demands that.
    intents: dict[StorableText, StorableText] = Field(default_factory=dict)
