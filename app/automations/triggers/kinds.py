"""Registers the kinds of trigger that have hooks."""

from app.automations.triggers.github import GitHubEvents
from app.automations.triggers.kind import TriggerKind
from app.automations.triggers.schedule import Schedules

KINDS: tuple[TriggerKind, ...] = (Schedules(), GitHubEvents())
