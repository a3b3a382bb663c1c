"""Registers the kinds of trigger that have hooks."""

from app.automations.triggers.chain import Chains
from app.automations.triggers.github import GitHubEvents
from app.automations.triggers.kind import TriggerKind
from app.automations.triggers.schedule import Schedules
from app.automations.triggers.webhook import Webhooks

KINDS: tuple[TriggerKind, ...] = (Schedules(), Chains(), Webhooks(), GitHubEvents())
