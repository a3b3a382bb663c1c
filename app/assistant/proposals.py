"""Validates each change that the assistant proposes, shows it on a card, and makes it if the user allows."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from app.automations import drafts, editing, forecast, saving, targets
from app.automations.saving import Actor
from app.automations.validation import Lookups
from app.context import Context
from app.core.definition import DEFAULTS, Definition
from app.core.permissions.actions import Action, ActionKind
from app.core.problems import Conflict, Invalid
from app.core.triggers import Schedule
from app.runs import queue
from app.runs.execution.agent.assistant_tools import AssistantTurn
from app.store import runs
from app.store.tables import Automation
from app.system.client import ASSISTANT_TOOLS_SERVER

Verb = Literal["Create", "Change", "Run", "Delete"]


class Proposal(BaseModel, defer_build=True):
    verb: Verb
    definition: Definition
    # What a change replaces.
    before: Definition | None = None
    zone: str | None = None
    next_times: list[datetime] = []
    # What a deletion would stop.
    losses: list[str] = []

    def changes(self, *fields: str) -> bool:
        before = self.before or self.definition
        return any(getattr(before, field) != getattr(self.definition, field) for field in fields)

    def settings_besides(self, *shown: str) -> dict[str, Any]:
        """Returns the other settings that are not defaults or are changing, so that the card hides none."""
        defaults = DEFAULTS.model_dump(mode="json")
        return {
            field: value
            for field, value in self.definition.model_dump(mode="json", exclude=set(shown)).items()
            if value != defaults[field] or self.changes(field)
        }


def create(turn: AssistantTurn, fields: Mapping[str, Any]) -> Automation:
    ctx, conversation = turn.live.ctx, turn.live.definition
    lookups = Lookups(ctx)
    given = {"agent": conversation.agent, "workspace": conversation.workspace, **fields}
    draft = drafts.from_fields(lookups, given)
    definition = saving.prepare(ctx, draft, seen=None, by=Actor.AGENT, lookups=lookups).definition
    return turn.once_allowed(
        _card(turn, "Create", definition),
        lambda: _linked(turn, editing.create(ctx, definition, by=Actor.AGENT)),
    )


def edit(turn: AssistantTurn, automation_id: int, changes: Mapping[str, Any]) -> Automation:
    ctx, fields = turn.live.ctx, dict(changes)
    seen = editing.find(ctx, automation_id)
    _require_unchanged(ctx, seen.id, fields.pop("revision", None) or seen.revision)
    before = seen.definition
    definition = saving.prepare(ctx, before.changed(**fields), seen=seen, by=Actor.AGENT).definition
    return turn.once_allowed(
        _card(turn, "Change", definition, before=before),
        lambda: _linked(
            turn, editing.edit(ctx, seen.id, dict(definition), revision=seen.revision, by=Actor.AGENT)
        ),
    )


def run_now(turn: AssistantTurn, automation_id: int) -> queue.Started:
    ctx = turn.live.ctx
    seen = editing.find(ctx, automation_id)
    with ctx.db.read() as tx:
        if active := runs.active_of(tx, seen.id):
            return queue.Started(active, is_new=False)
    queue.require_reviewed(seen)

    def start() -> queue.Started:
        _require_unchanged(ctx, seen.id, seen.revision)
        return targets.run_now(ctx, seen.id)

    return turn.once_allowed(_card(turn, "Run", seen.definition), start)


def delete(turn: AssistantTurn, automation_id: int) -> None:
    ctx = turn.live.ctx
    seen = editing.find(ctx, automation_id)

    def remove() -> None:
        _require_unchanged(ctx, seen.id, seen.revision)
        editing.delete(ctx, seen.id)

    with ctx.db.read() as tx:
        losses = editing.losses_on_delete(tx)[seen.id]
    turn.once_allowed(_card(turn, "Delete", seen.definition, losses=losses), remove)


def _card(turn: AssistantTurn, verb: Verb, definition: Definition, **more: Any) -> Action:
    proposal = Proposal(verb=verb, definition=definition, **more)
    if isinstance(definition.trigger, Schedule):
        schedule = forecast.explain(turn.live.ctx, definition.trigger, definition.ends_at, count=3)
        proposal.zone, proposal.next_times = schedule.zone.key, schedule.next_times
    shown = proposal.model_dump_json()
    if turn.live.transcript.clean(shown) != shown:
        raise Invalid("It holds a secret, which a card cannot show. Leave that out, or use the dialog.")
    # An agent's own request names a server only with the kind MCP, so none can pass for this.
    tool = f"{verb} “{definition.name}”"
    return Action(ActionKind.OTHER, tool=tool, server=ASSISTANT_TOOLS_SERVER, arguments=shown)


def _linked(turn: AssistantTurn, saved: Automation) -> Automation:
    turn.live.transcript.show("saved", {"automation_id": saved.id, "name": saved.name})
    return saved


def _require_unchanged(ctx: Context, automation_id: int, revision: object) -> None:
    if (automation := editing.find(ctx, automation_id)).revision != revision:
        raise Conflict(
            f"{automation.name!r} was changed elsewhere meanwhile, so nothing was done. Ask again."
        )
