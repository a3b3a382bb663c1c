"""Gathers what the sidebar's cards show, for an automation and for a group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row
from sqlmodel import Session, col, select

from app.automations import editing, forecast
from app.automations.validation import missing_secret
from app.context import Context
from app.core.definition import Definition
from app.runs import approvals
from app.store import automations, github, groups, history, preferences
from app.store.github import GitHubState
from app.store.groups import Group
from app.store.runs import IS_ACTIVE
from app.store.tables import Approval, Automation, Run

OUTCOMES = 10


@dataclass(frozen=True)
class Card:
    automation: Automation
    outcomes: tuple[Row[Any], ...]
    # It may be older than all of those, since each slot that it overlaps adds a skipped run.
    active_run: Run | None
    approval: Approval | None
    to_review: int
    github: GitHubState
    # What deleting it would stop, in sentences.
    losses: tuple[str, ...]
    warning: str | None
    # What its workspace is called, if it has one.
    folder: str | None

    @property
    def definition(self) -> Definition | None:
        """The saved settings, or None if they cannot be read. The card is still there, to be deleted."""
        return self.automation.readable_definition

    @property
    def next_run_at(self) -> datetime | None:
        return forecast.next_run_at(self.automation)

    @property
    def can_run_now(self) -> bool:
        return self.github.can_run_now(self.automation)

    @property
    def can_duplicate(self) -> bool:
        link = self.github.link
        return not (link and self.definition and link.answers_events(self.definition))


@dataclass(frozen=True)
class GroupCard:
    group: Group
    members: list[Card]

    @property
    def next_run_at(self) -> datetime | None:
        return min(filter(None, (each.next_run_at for each in self.members)), default=None)


def sidebar_cards(ctx: Context, tx: Session, listed: Sequence[Automation]) -> list[Card | GroupCard]:
    """Returns a card for each automation, but one for a whole group, where its first member is listed."""
    found = groups.of_each(tx, listed)
    everyone = {
        member.id: member
        for each in listed
        for member in (found[each.group_id].members if each.group_id else [each])
    }
    together: dict[str | int, list[Card]] = {}
    for card in cards_of(ctx, tx, list(everyone.values())):
        together.setdefault(card.automation.group_or_id, []).append(card)
    return [
        GroupCard(found[key], cards) if isinstance(key, str) else cards[0] for key, cards in together.items()
    ]


def cards_of(ctx: Context, tx: Session, listed: Sequence[Automation]) -> list[Card]:
    ids = [automation.id for automation in listed]
    outcomes, states_of = history.recent_outcomes(tx, ids, each=OUTCOMES), github.states_of(tx, ids)
    active = {
        run.automation_id: run
        for run in tx.exec(select(Run).where(IS_ACTIVE, col(Run.automation_id).in_(ids)))
    }
    asking = {each.automation_id: each.approval for each in approvals.waiting(tx)}
    to_review, losses = Counter(history.automations_awaiting_review(tx)), editing.losses_on_delete(tx)
    cloud_hidden, labels = preferences.read(tx).cloud_hidden, automations.workspace_labels(tx)
    return [
        Card(
            each,
            outcomes[each.id],
            active.get(each.id),
            asking.get(each.id),
            to_review[each.id],
            states_of[each.id],
            tuple(losses[each.id]),
            warning_of(ctx, each),
            labels.get(each.workspace or ""),
        )
        for each in listed
        if not (cloud_hidden and states_of[each.id].link)
    ]


def warning_of(ctx: Context, automation: Automation) -> str | None:
    definition = automation.readable_definition
    return missing_secret(ctx, definition.host, definition.secrets) if definition else None
